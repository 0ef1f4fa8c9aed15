"""Gives a Bazel test the conftest.py and ini files that pytest would read.

A rule can name only the files of its own package. So each build lists those of
the whole workspace, one a line. A file at the top applies to every test, and
its line has its content too, in base 64 after a tab.
"""

from __future__ import annotations

import base64
import os
import sys
import tempfile
from pathlib import Path
from typing import Mapping, Sequence

# Names that list, which also has each __init__.py that runs code.
VARIABLE = "IPU_ADDONS_PYTEST_FILES"


def provide(test_files: Sequence[str]) -> list[str]:
  """Adds the top files, and returns a message for each other absent one."""
  if VARIABLE not in os.environ:
    return []
  folders = {folder for file in test_files for folder in Path(file).parents}
  top_files, problems = {}, []
  for line in Path(os.environ[VARIABLE]).read_bytes().splitlines():
    name, has_content, content = line.partition(b"\t")
    path = Path(os.fsdecode(name))
    if path.parent not in folders or path.exists():
      continue
    if has_content:
      top_files[path.name] = base64.b64decode(content)
    else:
      problems.append(_ask_to_list(path))
  if top_files:
    _move_to_a_folder_with(top_files)
  return problems


def _move_to_a_folder_with(files: Mapping[str, bytes]) -> None:
  """Changes to a new folder that has `files`, and links to all that this has.

  The runfiles themselves may be read-only, or shared with other runs.
  """
  old = Path.cwd()
  scratch = tempfile.mkdtemp(prefix="runfiles-", dir=os.getenv("TEST_TMPDIR"))
  new = Path(scratch, old.name)
  new.mkdir()
  for entry in old.iterdir():
    (new / entry.name).symlink_to(entry)
  for repository in set(old.parent.iterdir()) - {old}:
    new.with_name(repository.name).symlink_to(repository)
  for name, content in files.items():
    (new / name).write_bytes(content)
  os.chdir(new)
  sys.path[:] = [
    str(new) if Path(entry).resolve() == old else entry for entry in sys.path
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
