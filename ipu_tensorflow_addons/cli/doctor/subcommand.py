"""`ipu-addons doctor`: says whether the environment's parts fit together."""

from __future__ import annotations

import argparse
import sys
import textwrap
from typing import TYPE_CHECKING, Sequence

from ipu_tensorflow_addons.cli import common

if TYPE_CHECKING:
  from ipu_tensorflow_addons.cli.doctor.examination import Facts, Finding

_JSON_VERSION = 1
_STATUS_WIDTH = 8


def add_to(subcommands: common.Subcommands) -> None:
  """Adds `doctor` to the command line."""
  parser = subcommands.add_parser(
    "doctor",
    help="check this environment",
    description="Lists Python, TensorFlow, the SDK and what goes with them, "
    "tries them out, and gives a fix for each failure.",
  )
  common.add_json_flag(parser)
  parser.set_defaults(command=_run)


def _run(arguments: argparse.Namespace) -> None:
  # It imports `packaging`, which would slow the start of every subcommand.
  from ipu_tensorflow_addons.cli.doctor import examination

  facts, findings = examination.examine()
  is_healthy = all(finding.status == examination.PASSED for finding in findings)
  if arguments.json:
    checks = [finding._asdict() for finding in findings]
    common.print_json(
      {"version": _JSON_VERSION, "ok": is_healthy, **facts, "checks": checks}
    )
  else:
    _print_text(facts, findings)
    print(f"\nThese {'fit' if is_healthy else 'do not fit'} together.")
  sys.exit(0 if is_healthy else 1)


def _print_text(facts: Facts, findings: Sequence[Finding]) -> None:
  for name, value in facts.items():
    print(f"{name:<22} {'none' if value in (None, '') else value}")
  print()
  indent = " " * _STATUS_WIDTH
  for finding in findings:
    print(finding.status.ljust(_STATUS_WIDTH) + finding.name)
    if finding.detail:
      print(textwrap.indent(finding.detail, indent))
    if finding.fix:
      print(textwrap.indent(f"Fix: {finding.fix}", indent))
