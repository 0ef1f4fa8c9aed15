"""Usage: announce WORKSPACE BAZEL_ARGUMENTS. Called by tools/bazel.

Bazel may fail, or be killed, before it has built the sweep and started it. So
that the last sweep's report does not then stand for this one, this replaces it
beforehand.
"""

from __future__ import annotations

import contextlib
import io
import re
import sys
from pathlib import Path
from typing import Sequence

from ipu_tensorflow_addons._support.command import UserError
from tools.reporting import writing
from tools.sweep import options, report

_NOT_STARTED = "Bazel has not started the sweep. See Bazel's messages."


def _is_sweep(label: str, workspace: Path) -> bool:
  """Returns whether a label, read in the current directory, is the sweep's."""
  absolute = re.fullmatch(r"(?:@[^/]*)?//(.*)", label)
  start, label = (workspace, absolute[1]) if absolute else (Path.cwd(), label)
  package = workspace / "tools/sweep"
  path = start.joinpath(*label.split(":"))
  return path == package / "sweep" or (path == package and ":" not in label)


def _own_arguments(
  workspace: Path, arguments: Sequence[str]
) -> Sequence[str] | None:
  """Returns the sweep's arguments, or None if Bazel runs something else."""
  end = arguments.index("--") if "--" in arguments else len(arguments)
  if "run" not in arguments[:end]:
    return None
  words, own = arguments[arguments.index("run") + 1 : end], arguments[end + 1 :]
  for before, word in zip(["run", *words], words):
    if _is_sweep(word, workspace):
      return own
    if not word.startswith("-") and not re.fullmatch(r"-[^=]+", before):
      return None  # It cannot be a flag's value, so it is the target.
  return own[1:] if own and _is_sweep(own[0], workspace) else None


def announce(workspace: Path, arguments: Sequence[str]) -> None:
  own = _own_arguments(workspace, arguments)
  if own is None:
    return
  unseen = io.StringIO()
  # The sweep itself gives help, and tells of bad usage or a read-only report.
  with contextlib.suppress(SystemExit, UserError, OSError):
    with contextlib.redirect_stdout(unseen), contextlib.redirect_stderr(unseen):
      asked = options.parse(own)
    directory = asked.report or workspace / options.REPORT
    if not asked.dry_run and (directory / writing.JSON).exists():
      report.Draft(directory, stack="").write(_NOT_STARTED)


if __name__ == "__main__":
  announce(Path(sys.argv[1]), sys.argv[2:])
