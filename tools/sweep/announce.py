"""Marks the last sweep's report as out of date, before Bazel starts another.

Usage: announce WORKSPACE BAZEL_ARGUMENTS. tools/bazel calls it.

Bazel may fail, or be killed, before it has built the sweep and started it. The
last sweep's report must not then be taken for this one's.
"""

from __future__ import annotations

import contextlib
import io
import re
import sys
from pathlib import Path
from typing import Sequence

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.pod import report
from ipu_tensorflow_addons.reporting import writing
from tools.sweep import options

_NOT_STARTED = "Bazel has not started the sweep. See Bazel's messages."


def _is_sweep(label: str, workspace: Path) -> bool:
  """Returns whether a label, read in the current directory, is the sweep's."""
  start = Path.cwd()
  if absolute := re.fullmatch(r"(?:@[^/]*)?//(.*)", label):
    start, label = workspace, absolute[1]
  package = workspace / "tools/sweep"
  path = start.joinpath(*label.split(":"))
  is_short_form = path == package and ":" not in label
  return is_short_form or path == package / "sweep"


def _own_arguments(
  workspace: Path, arguments: Sequence[str]
) -> Sequence[str] | None:
  """Returns the sweep's arguments, or None if Bazel runs something else."""
  bazels, own = options.split_at_dashes(arguments)
  if "run" not in bazels:
    return None
  words = bazels[bazels.index("run") + 1 :]
  for previous, word in zip(["run", *words], words):
    if _is_sweep(word, workspace):
      return own
    if not word.startswith("-") and not options.may_take_value(previous):
      return None  # It is not a flag or a flag's value, so it is the target.
  # The target may come after the dashes too.
  return own[1:] if own and _is_sweep(own[0], workspace) else None


def announce(workspace: Path, arguments: Sequence[str]) -> None:
  """Replaces the report, if these arguments of Bazel's would run a sweep."""
  own = _own_arguments(workspace, arguments)
  if own is None:
    return
  hidden = io.StringIO()
  # The sweep itself gives help, and tells of bad usage or a read-only report.
  with contextlib.suppress(SystemExit, UserError, OSError):
    with contextlib.redirect_stdout(hidden), contextlib.redirect_stderr(hidden):
      asked = options.parse(own)
    directory = asked.report or workspace / options.REPORT
    if not asked.dry_run and (directory / writing.JSON).exists():
      report.Draft(directory, stack="").write(_NOT_STARTED)


if __name__ == "__main__":
  announce(Path(sys.argv[1]), sys.argv[2:])
