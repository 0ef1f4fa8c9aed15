"""The command line of evaluate."""

from __future__ import annotations

import argparse
import math
import re
from typing import Callable, Sequence

from ipu_tensorflow_addons._support import command
from tools.evaluate.cells import LATEST, WITH_TF_KERAS

_TENSORFLOWS = f"2.6,2.10,2.13,2.15,2.16,{LATEST},{LATEST}{WITH_TF_KERAS}"
_EXAMPLES = """examples:
  tools/bazel run //tools/evaluate -- --tensorflow 2.15 --python 3.9,3.11
  tools/bazel run //tools/evaluate -- my.whl --with pytest --copy tests \\
    --test 'pytest tests'
  tools/bazel run //tools/evaluate -- --compare last-week evaluate-report
"""


def _versions(pattern: str, example: str) -> Callable[[str], list[str]]:
  """Returns a parser of a list of versions that each match `pattern`."""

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
  """Returns the options, or ends the command with one line on bad usage."""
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
  add(
    "--with",
    dest="extras",
    action="append",
    default=[],
    metavar="REQUIREMENT",
    help="what else the tests need; may be repeated",
  )
  add(
    "--copy",
    dest="copies",
    type=command.path,
    action="append",
    default=[],
    metavar="PATH",
    help="put this where the tests run; may be repeated",
  )
  add(
    "--import",
    dest="modules",
    action="append",
    default=[],
    metavar="MODULE",
    help="import this before the tests; may be repeated",
  )
  add(
    "--tensorflow",
    type=_versions(
      rf"(\d+\.\d+(\.\d+)?|{LATEST})({re.escape(WITH_TF_KERAS)})?",
      f"a list like 2.15,{LATEST}",
    ),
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
  add(
    "--time-limit",
    type=_positive,
    default=3600,
    metavar="SECONDS",
    help="for each cell (default: %(default)s)",
  )
  add(
    "--log-limit",
    type=_positive,
    default=10,
    metavar="MIB",
    help="for each cell (default: %(default)s)",
  )
  add(
    "--jobs",
    type=command.count,
    default=1,
    metavar="N",
    help="how many cells to run at once (default: %(default)s)",
  )
  add(
    "--compare",
    nargs=2,
    type=command.path,
    metavar=("OLD", "NEW"),
    help="show what changed between two reports, and run nothing",
  )
  return parser.parse_args(arguments)
