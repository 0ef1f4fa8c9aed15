"""Prints a digest of all that this Python can import.

Usage: digest.py STATE [IGNORED...]

Bazel runs it in every build of a test, with the configured Python, and the
digest is an input of the test. So a library that is installed, removed or
edited reruns the tests, whether it is in the environment or only linked to it.

The digest follows the files' content, so that checkouts with equal environments
share results. Like Git's index, a file in the directory STATE remembers each
checksum, and a file is read again only once its size or dates change.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import itertools
import json
import os
import stat
import sys
import uuid
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple
from urllib import parse

_MAX_FILES = 200_000
# Larger files go by their size and date, unless they are shared libraries.
_MAX_CHECKSUM_BYTES = 64 * 2**20
# These say where and when Python or an installer ran, and not what is there.
_IGNORED = {"__pycache__", "RECORD", "direct_url.json", "uv_cache.json"}


class File(NamedTuple):
  """A file that Python could import or read.

  Attributes:
    name: Its path from the entry of `sys.path`, so the same in any checkout.
    path: Where it is.
    status: Its size, dates and inode.
  """

  name: str
  path: str
  status: os.stat_result


def _search_path() -> list[str]:
  """Returns `sys.path`, less this script's folder and the standard library."""
  library = os.path.dirname(os.__file__)
  standard = (library, os.path.join(library, "lib-dynload"))
  return [entry for entry in sys.path[1:] if entry not in standard]


def _editable_sources(directory: Path) -> Iterator[str]:
  """Yields where the code is of what `pip install -e` put in `directory`.

  Such a project may be imported by a hook, and then is not on `sys.path`.
  """
  for record in sorted(directory.glob("*.dist-info/direct_url.json")):
    with contextlib.suppress(OSError, ValueError, KeyError):
      origin = json.loads(record.read_bytes())
      if origin["dir_info"]["editable"]:
        yield parse.unquote(parse.urlparse(origin["url"]).path)
        # Its packages need not be inside the project's own folder.
        for name in record.with_name("top_level.txt").read_text().split():
          if name.isidentifier() and (spec := importlib.util.find_spec(name)):
            yield from spec.submodule_search_locations or [spec.origin or ""]


def _is_left_out(path: str, child: str) -> bool:
  """Returns whether a directory's entry has no bearing on what Python does."""
  if child.startswith("bazel-"):  # A project's links to Bazel's outputs.
    return os.path.islink(f"{path}/{child}")
  if child == "include":  # TensorFlow's C++ headers would double the time.
    return path.endswith("-packages/tensorflow")
  return child.startswith(".") or child in _IGNORED


def _walk(path: str, name: str, visited: set[object]) -> Iterator[File]:
  """Yields the files at or under `path`, following links, in a fixed order."""
  try:
    status = os.stat(path)
    children = sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else []
  except OSError:  # Nothing can be imported from it either.
    return
  if stat.S_ISREG(status.st_mode):
    yield File(name, path, status)
  elif (status.st_dev, status.st_ino) not in visited:
    visited.add((status.st_dev, status.st_ino))
    if "pyvenv.cfg" in children:  # A project's own virtual environment.
      return
    for child in children:
      if not _is_left_out(path, child):
        yield from _walk(f"{path}/{child}", f"{name}/{child}", visited)


def _importable_files() -> Iterator[File]:
  """Yields the files on `sys.path`, and those of editable projects."""
  places = _search_path()
  for place in _search_path():
    places += _editable_sources(Path(place))
  visited: set[object] = set()
  for index, place in enumerate(places):
    yield from _walk(place, str(index), visited)


def _checksum(file: File) -> str:
  """Returns text that changes when the file's content does."""
  is_large = file.status.st_size > _MAX_CHECKSUM_BYTES
  if is_large and ".so" not in Path(file.path).suffixes:
    return f"{file.status.st_size} {file.status.st_mtime_ns}"
  checksum = hashlib.sha256()
  try:
    with open(file.path, "rb") as content:
      while block := content.read(2**20):
        checksum.update(block)
  except OSError:
    return "unreadable"
  return checksum.hexdigest()[:16]


def _digest(files: Iterable[File], index: Path) -> str:
  """Returns a digest of the files, and brings the index up to date."""
  try:
    known = json.loads(index.read_bytes())
  except (OSError, ValueError):
    known = {}
  checksums = {}
  digest = hashlib.sha256(sys.version.encode())
  for file in files:
    status = file.status
    # Unlike the modification time, ctime cannot be set back.
    key = (
      f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_ctime_ns}"
    )
    checksums[key] = known.get(key) or _checksum(file)
    digest.update(os.fsencode(f"{file.name}\0{checksums[key]}\0"))
  if checksums != known:
    index.write_text(json.dumps(checksums))
  return digest.hexdigest()


def main() -> None:
  files = list(itertools.islice(_importable_files(), _MAX_FILES + 1))
  if len(files) <= _MAX_FILES:
    print(_digest(files, Path(sys.argv[1], "checksums.json")))
    return
  print(
    f"Every test runs again, since Python's path has over {_MAX_FILES:,} "
    f"files to check, such as {files[-1].path}. Move data out of that project, "
    "or install it without -e.",
    file=sys.stderr,
  )
  print(uuid.uuid4())


if __name__ == "__main__":
  main()
