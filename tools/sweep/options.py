"""The command line of the sweep."""

from __future__ import annotations

import argparse
from typing import Sequence

from ipu_tensorflow_addons._support import command

REPORT = "sweep-report"


def _counts(text: str) -> list[int]:
  return list(map(command.count, text.replace(",", " ").split() or [text]))


def _parser() -> command.Parser:
  parser = command.Parser(
    "sweep",
    advice="Bazel's flags go after a second `--`. See "
    "`tools/bazel run //tools/sweep -- --help`.",
    usage="tools/bazel run //tools/sweep -- [options] [TARGETS] "
    "[-- BAZEL FLAGS]",
    description="Runs hardware tests of every size at once, keeping IPUs busy.",
  )
  add = parser.add_argument
  add(
    "targets",
    nargs="*",
    metavar="TARGETS",
    help="where to find hardware tests (default: the whole workspace)",
  )
  add(
    "--ipus",
    type=command.count,
    metavar="N",
    help="how many IPUs to use (default: TF_IPU_COUNT, or all that are found)",
  )
  add(
    "--report",
    type=command.path,
    metavar="DIR",
    help=f"where the report goes (default: {REPORT}, in the workspace)",
  )
  add(
    "--sizes",
    type=_counts,
    metavar="A,B",
    help="only the tests that need these numbers of IPUs",
  )
  add(
    "--reruns",
    type=int,
    choices=range(10),
    default=0,
    metavar="N",
    help="run a failure again up to N times (9 at most); a pass is then flaky",
  )
  add(
    "--allow-not-run",
    action="store_true",
    help="pass although some tests could not run, such as for want of IPUs",
  )
  add("--dry-run", action="store_true", help="show the plan, and run nothing")
  return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
  """Returns the options, with Bazel's in `flags`."""
  end = arguments.index("--") if "--" in arguments else len(arguments)
  # argparse would take these for options.
  excluded = [a for a in arguments[:end] if a.startswith(("-//", "-:"))]
  options = _parser().parse_intermixed_args(
    [argument for argument in arguments[:end] if argument not in excluded]
  )
  options.targets = options.targets + excluded
  options.flags = list(arguments[end + 1 :])
  return options
