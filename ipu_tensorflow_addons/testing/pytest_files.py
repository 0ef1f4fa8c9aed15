"""Finds the conftest.py and ini files that Bazel has left out of a test.

A rule can name only the files of its own package. So each build lists those of
the whole workspace, one a line. The launcher has already added the top ones.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

# Names that list, which also has each __init__.py that runs code.
VARIABLE = "IPU_ADDONS_PYTEST_FILES"


def problems(test_files: Sequence[str]) -> list[str]:
  """Returns a message for each file that pytest would read, but is absent."""
  if VARIABLE not in os.environ:
    return []
  listing = os.fsdecode(Path(os.environ[VARIABLE]).read_bytes())
  paths = [Path(line.partition("\t")[0]) for line in listing.splitlines()]
  folders = {folder for file in test_files for folder in Path(file).parents}
  return [
    _ask_to_list(path)
    for path in paths
    if path.parent in folders and not path.exists()
  ]


def _ask_to_list(path: Path) -> str:
  """Returns a message that says how to give the test a file that it lacks."""
  fault = (
    f"{path} applies to this test under pytest, but is not among its files."
  )
  if path.name == "__init__.py":
    return f"{fault} List its library in the target's `deps`."
  return (
    f"{fault} List it in the target's `data`. If {path.parent}/BUILD ends with "
    f'ipu_package(), add "//{path.parent}:pytest_files".'
  )
