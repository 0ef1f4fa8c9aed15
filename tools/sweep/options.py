"""Reads the sweep's command line, and the parts of Bazel's around it."""

from __future__ import annotations

import argparse
import re
from typing import Sequence

from ipu_tensorflow_addons._support import command

# The directory of the report, in the workspace.
REPORT = "sweep-report"


def _counts(text: str) -> list[int]:
  """Parses one or more counts, with commas or spaces between them."""
  words = text.replace(",", " ").split() or [text]
  return [command.count(word) for word in words]


def _parser() -> command.Parser:
  parser = command.Parser(
    "sweep",
    advice="Bazel's flags go after a second `--`. See "
    "`tools/bazel run //tools/sweep -- --help`.",
    usage="tools/bazel run //tools/sweep -- [options] [TARGETS] "
    "[-- BAZEL FLAGS]",
    description="Runs hardware tests of every size at once, keeping IPUs busy.",
  )
  parser.add_argument(
    "targets",
    nargs="*",
    metavar="TARGETS",
    help="where to find hardware tests (default: the whole workspace)",
  )
  parser.add_argument(
    "--ipus",
    type=command.count,
    metavar="N",
    help="how many IPUs to use (default: TF_IPU_COUNT, or all that are found)",
  )
  parser.add_argument(
    "--exclude-ipus",
    type=command.ids,
    default=[],
    metavar="A,B",
    help="the ids of IPUs to leave out, with every group that has them",
  )
  parser.add_argument(
    "--report",
    type=command.path,
    metavar="DIR",
    help=f"where the report goes (default: {REPORT}, in the workspace)",
  )
  parser.add_argument(
    "--sizes",
    type=_counts,
    metavar="A,B",
    help="only the tests that need these numbers of IPUs",
  )
  parser.add_argument(
    "--changed-since",
    metavar="REF",
    help="only the tests that the changes since this commit can affect",
  )
  parser.add_argument(
    "--failed", action="store_true", help="only the last sweep's failures"
  )
  parser.add_argument(
    "--compare-with",
    metavar="REF",
    help="report the changes since this commit's sweep, and not the last one",
  )
  parser.add_argument(
    "--reruns",
    type=int,
    choices=range(10),
    default=0,
    metavar="N",
    help="run a failure again up to N times (9 at most); a pass is then flaky",
  )
  parser.add_argument(
    "--queue-timeout",
    type=command.count_of("seconds"),
    default=300,
    metavar="SECONDS",
    help="fail the tests that are left once no remote worker has had any for "
    "this long (default: 300)",
  )
  parser.add_argument(
    "--allow-not-run",
    action="store_true",
    help="pass although some tests could not run, such as for want of IPUs",
  )
  parser.add_argument(
    "--dry-run", action="store_true", help="show the schedule, and run nothing"
  )
  return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
  """Returns the options, with Bazel's in `flags`."""
  own, bazel_flags = split_at_dashes(arguments)
  # argparse would take these targets for options.
  exclusions = [word for word in own if word.startswith(("-//", "-:", "-@"))]
  options = _parser().parse_intermixed_args(
    [word for word in own if word not in exclusions]
  )
  options.targets = options.targets + exclusions
  options.flags = bazel_flags
  return options


def split_at_dashes(words: Sequence[str]) -> tuple[list[str], list[str]]:
  """Returns the words before the first `--`, and those after it."""
  end = words.index("--") if "--" in words else len(words)
  return list(words[:end]), list(words[end + 1 :])


def may_take_value(word: str) -> bool:
  """Returns whether a word is a flag whose value could be the next word."""
  return bool(re.fullmatch(r"-[^=]+", word))
