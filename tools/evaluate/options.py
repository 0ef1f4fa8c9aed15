"""The command line of evaluate."""

from __future__ import annotations

import argparse
import math
import re
from typing import Callable, Sequence

from ipu_tensorflow_addons._support import command

LATEST = "latest"

_TENSORFLOWS = f"2.6,2.10,2.13,2.15,2.16,{LATEST}"
_EXAMPLES = """examples:
  tools/bazel run //tools/evaluate -- --tensorflow 2.15 --python 3.9,3.11
  tools/bazel run //tools/evaluate -- my.whl --with pytest --copy tests \\
    --test 'pytest tests'
  tools/bazel run //tools/evaluate -- --compare last-week evaluate-report
"""


def _versions(pattern: str, example: str) -> Callable[[str], list[str]]:
  def parse(text: str) -> list[str]:
    versions = text.lower().replace(",", " ").split()
    if not versions or not all(re.fullmatch(pattern, v) for v in versions):
      raise argparse.ArgumentTypeError(f"expected {example}, not {text!r}")
    return list(dict.fromkeys(versions))

  return parse


def _positive(text: str) -> float:
  if not re.fullmatch(r"\d*\.?\d+", text) or not 0 < float(text) < math.inf:
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
  return float(text)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
  parser = command.Parser(
    "evaluate",
    advice="See `tools/bazel run //tools/evaluate -- --help`.",
    usage="tools/bazel run //tools/evaluate -- [PACKAGE] [options]",
    description="Installs and tests a package in a new environment for each\n"
    "Python and TensorFlow.",
    epilog=_EXAMPLES,
  )
  add = parser.add_argument
  add(
    "package",
    nargs="?",
    metavar="PACKAGE",
    help="a wheel or a requirement (default: this workspace's wheel)",
  )
  add("--test", metavar="COMMAND", help="a shell command that tests it")
  for flag, name, metavar, text in [
    ("--with", "extras", "REQUIREMENT", "what else the tests need"),
    ("--copy", "copies", "PATH", "put this where the tests run"),
    ("--import", "modules", "MODULE", "import this before the tests"),
  ]:
    add(
      flag,
      dest=name,
      type=command.path if metavar == "PATH" else str,
      action="append",
      default=[],
      metavar=metavar,
      help=f"{text}; may be repeated",
    )
  add(
    "--tensorflow",
    type=_versions(rf"\d+\.\d+(\.\d+)?|{LATEST}", f"a list like 2.15,{LATEST}"),
    default=_TENSORFLOWS,
    metavar="A,B",
    help="default: %(default)s",
  )
  add(
    "--python",
    type=_versions(r"3\.([89]|[1-9]\d)", "a list like 3.8,3.11, from 3.8 on"),
    metavar="A,B",
    help="default: one that suits each TensorFlow",
  )
  add(
    "--report",
    type=command.path,
    metavar="DIR",
    help="where the report goes (default: evaluate-report, in the workspace)",
  )
  for flag, kind, default, metavar, text in [
    ("--time-limit", _positive, 3600, "SECONDS", "for each cell"),
    ("--log-limit", _positive, 10, "MIB", "for each cell"),
    ("--jobs", command.count, 1, "N", "how many cells to run at once"),
  ]:
    add(
      flag,
      type=kind,
      default=default,
      metavar=metavar,
      help=f"{text} (default: {default})",
    )
  add(
    "--compare",
    nargs=2,
    type=command.path,
    metavar=("OLD", "NEW"),
    help="show what changed between two reports, and run nothing",
  )
  return parser.parse_args(arguments)
