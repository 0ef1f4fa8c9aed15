"""Installs conda-forge's Bazel, for tools/bazel.

Usage: install_bazel VERSION PREFIX
"""

from __future__ import annotations

import os
import re
import sys
import time
from pathlib import Path

from ipu_tensorflow_addons._support import command
from tools.toolbox import conda

_TEN_YEARS_IN_SECONDS = 10 * 365 * 24 * 60 * 60


def _postdate(install_base: Path) -> None:
  """Dates Bazel's files in the future, or it would call them corrupt."""
  date = time.time() + _TEN_YEARS_IN_SECONDS
  for path in install_base.rglob("*"):
    os.utime(path, (date, date))


def main() -> None:
  version, prefix = sys.argv[1], Path(sys.argv[2])
  if not re.fullmatch(r"\d+\.\d+\.\d+", version):
    raise command.UserError(
      f"IPU_ADDONS_BAZEL_VERSION must be like 7.7.1, but it is {version!r}."
    )
  # The packages allow any later Java, including ones that break Bazel.
  java = 21 if int(version.split(".")[0]) >= 7 else 11
  conda.install(
    [f"bazel=={version}", f"openjdk={java}"],
    prefix,
    finish=lambda: _postdate(prefix / "share/bazel/install"),
  )


if __name__ == "__main__":
  command.run("tools/bazel", main)
