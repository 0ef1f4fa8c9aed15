"""`ipu-addons doctor`: says whether the environment's parts fit together."""

from __future__ import annotations

import argparse
import json
import sys
import textwrap
from typing import Any

_VERSION = 1


def add_to(commands: Any) -> None:
  parser = commands.add_parser(
    "doctor",
    help="check this environment",
    description="Lists Python, TensorFlow, the SDK and what goes with them, "
    "tries them out, and gives a fix for each failure.",
  )
  parser.add_argument("--json", action="store_true", help="print JSON")
  parser.set_defaults(command=_run)


def _run(arguments: argparse.Namespace) -> None:
  from ipu_tensorflow_addons.doctor import examination  # Slow to import.

  try:
    facts, findings = examination.examine()
  except KeyboardInterrupt:
    sys.exit(130)
  fits = all(finding.status == examination.PASSED for finding in findings)
  if arguments.json:
    checks = [finding._asdict() for finding in findings]
    report = {"version": _VERSION, "ok": fits, **facts, "checks": checks}
    print(json.dumps(report, indent=1))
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
