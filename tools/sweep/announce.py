"""Usage: announce WORKSPACE BAZEL_ARGUMENTS. Called by tools/bazel.

Bazel may fail, or be killed, before it has built the sweep and started it. So
that the last sweep's report does not then stand for this one, this replaces it
beforehand.
"""

from __future__ import annotations

import contextlib
import io
import sys
from pathlib import Path
from typing import Sequence

from tools.reporting import writing
from tools.sweep import options, report
from tools.toolbox.command import UserError

_NOT_STARTED = "Bazel has not started the sweep. See Bazel's messages."


def announce(workspace: Path, arguments: Sequence[str]) -> None:
  own = arguments[arguments.index("--") + 1 :] if "--" in arguments else []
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
