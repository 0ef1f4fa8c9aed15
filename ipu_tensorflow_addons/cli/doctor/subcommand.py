"""`ipu-addons doctor`: says whether the environment's parts fit together."""

from __future__ import annotations

import argparse
import sys
import textwrap
from typing import Any

from ipu_tensorflow_addons.cli import common

_VERSION = 1


def add_to(commands: Any) -> None:
  parser = commands.add_parser(
    "doctor",
    help="check this environment",
    description="Lists Python, TensorFlow, the SDK and what goes with them, "
    "tries them out, and gives a fix for each failure.",
  )
  common.add_json_flag(parser)
  parser.set_defaults(command=_run)


def _run(arguments: argparse.Namespace) -> None:
  from ipu_tensorflow_addons.cli.doctor import examination

  facts, findings = examination.examine()
  fits = all(finding.status == examination.PASSED for finding in findings)
  if arguments.json:
    checks = [finding._asdict() for finding in findings]
    common.print_json(
      {"version": _VERSION, "ok": fits, **facts, "checks": checks}
    )
  else:
    for name, value in facts.items():
      print(f"{name:<22} {'none' if value in (None, '') else value}")
    print()
    for finding in findings:
      print(f"{finding.status:<8}{finding.name}")
      notes = [finding.detail, finding.fix and f"Fix: {finding.fix}"]
      for note in filter(None, notes):
        print(textwrap.indent(note, " " * 8))
    print(f"\nThese {'fit' if fits else 'do not fit'} together.")
  sys.exit(0 if fits else 1)
