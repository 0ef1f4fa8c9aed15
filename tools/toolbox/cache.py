"""Where the toolkit keeps the programs that it installs for this user."""

import os
from pathlib import Path


def directory() -> Path:
  """Returns the directory that `cache.sh` chose, and `run` has passed on."""
  return Path(os.environ["IPU_ADDONS_CACHE"])
