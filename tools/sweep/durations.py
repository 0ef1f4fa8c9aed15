"""Remembers how long each test held its IPUs, for the next sweep's schedule.

The file is only a cache, so nothing that is wrong with it stops a sweep.
"""

from __future__ import annotations

import json
import math
import os
from pathlib import Path
from typing import Mapping

from ipu_tensorflow_addons._support import files
from ipu_tensorflow_addons._support.command import UserError, say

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


def load(workspace: Path) -> dict[str, float]:
  """Returns the seconds of each test that an earlier sweep saw pass."""
  path = workspace / _FILE_NAME
  seconds = _read(path)
  if seconds is None and os.path.lexists(path):
    say(f"sweep: {path} is not a file of durations, and is ignored.")
  return seconds or {}


def update(workspace: Path, measured: Mapping[str, float]) -> None:
  """Adds a sweep's durations to the file, in place of those tests' old ones."""
  path = workspace / _FILE_NAME
  seconds = {**(_read(path) or {}), **measured}
  stored = {"version": _VERSION, "seconds": seconds}
  content = json.dumps(stored, indent=1, sort_keys=True)
  try:
    files.write_atomically(path, content.encode())
  except UserError as error:
    say(f"sweep: {error} The next sweep will not know these durations.")
