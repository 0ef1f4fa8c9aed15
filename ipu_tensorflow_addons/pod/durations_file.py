"""Reads `.sweep-durations.json`, whose contents a new history starts from."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path

from ipu_tensorflow_addons._support.command import say

_FILE_NAME = ".sweep-durations.json"
_VERSION = 1
_MAX_BYTES = 16 * 2**20


def _read(path: Path) -> dict[str, float] | None:
  """Returns the seconds of each test, or None if the file is not usable."""
  try:
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
      return None
    stored = json.loads(path.read_bytes())
    seconds = {test: float(s) for test, s in stored["seconds"].items()}
    are_valid = all(0 <= s < math.inf for s in seconds.values())
    return seconds if are_valid and stored["version"] == _VERSION else None
  except Exception:  # Whatever it holds, and whoever may read it.
    return None


def load(folder: Path) -> dict[str, float]:
  """Returns the seconds of each test, or nothing if there is no such file."""
  path = folder / _FILE_NAME
  seconds = _read(path)
  if seconds is None and os.path.lexists(path):
    say(f"{path} is not a file of durations, and is ignored.")
  return seconds or {}
