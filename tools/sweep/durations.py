"""Remembers how long each test held its IPUs, for the next sweep's plan."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Mapping

from tools.toolbox import files
from tools.toolbox.command import UserError

_NAME = ".sweep-durations.json"
_VERSION = 1


def load(workspace: Path) -> dict[str, float]:
  path = workspace / _NAME
  if not path.exists():
    return {}
  try:
    stored = json.loads(path.read_bytes())
    seconds = {test: float(s) for test, s in stored["seconds"].items()}
    if stored["version"] == _VERSION and all(
      0 <= s < math.inf for s in seconds.values()
    ):
      return seconds
  except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
    pass
  raise UserError(
    f"{path} is not a file of durations, version {_VERSION}. Delete it, and "
    "this sweep will measure them again."
  )


def update(workspace: Path, measured: Mapping[str, float]) -> None:
  stored = {"version": _VERSION, "seconds": {**load(workspace), **measured}}
  content = json.dumps(stored, indent=1, sort_keys=True)
  files.write_atomically(workspace / _NAME, content.encode())
