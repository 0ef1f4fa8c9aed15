"""Changes files safely in the face of interruptions and other processes."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from ipu_tensorflow_addons._support.command import UserError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
  """Yields a temporary path, which then takes the place of `path` in one step.

  The block must make a file or a link there. If it raises, `path` is unchanged.
  """
  try:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".new-") as folder:
      replacement = Path(folder, path.name)
      yield replacement
      os.replace(replacement, path)
  except OSError as error:  # Its own message names the temporary file.
    raise UserError(f"Cannot write {path}: {error.strerror}.") from None


def write_atomically(path: Path, content: bytes) -> None:
  """Replaces a file's content in one step, keeping its mode and links to it."""
  path = Path(os.path.realpath(path))
  with replacing(path) as replacement:
    replacement.write_bytes(content)
    if path.exists():
      shutil.copymode(path, replacement)


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
  """Makes `directory` if need be, and waits for sole use of it."""
  directory.mkdir(parents=True, exist_ok=True)
  with open(directory / ".lock", "w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    yield
