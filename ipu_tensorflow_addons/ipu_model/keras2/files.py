"""Lets Keras 3 write and read a file under any name.

Keras 2 takes any path, and chooses a format by the name or by `save_format`.
Keras 3 insists on a suffix for each format, so a file is written under a name
that it takes and then moved, which also leaves the old file whole if saving
fails. A file is read by its content, through a link with the right suffix.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Iterator, Union

import h5py
import tensorflow as tf

from ipu_tensorflow_addons.compat import keras_internals

PathLike = Union[str, "os.PathLike[str]"]

# The file that holds a model which was saved to a directory.
MODEL_FILE = "model.keras"
WEIGHTS_SUFFIX = ".weights.h5"
HDF5_SUFFIXES = (".h5", ".hdf5")
# Keras 2 saves one file under these, and else a directory or a checkpoint.
FILE_SUFFIXES = (*HDF5_SUFFIXES, ".keras")


def is_local(filepath: Any) -> bool:
  """Returns whether this is a local path, and not a URL or an open file."""
  return isinstance(filepath, (str, os.PathLike)) and "://" not in str(filepath)


def asks_for_hdf5(save_format: str | None) -> bool:
  """Returns whether Keras 2's `save_format` names HDF5. It must be valid."""
  name = (save_format or "tf").lower().strip()
  if name not in ("tf", "tensorflow", "h5", "hdf5", "keras"):
    raise ValueError(f"`save_format` must be 'tf' or 'h5', not {name!r}.")
  return name in ("h5", "hdf5")


def may_write(path: PathLike, overwrite: bool) -> bool:
  """Returns whether to write a path. As Keras does, it may ask the user."""
  if overwrite or not tf.io.gfile.exists(path):
    return True
  io_utils = keras_internals.module("utils.io_utils")
  return io_utils.ask_to_proceed_with_overwrite(os.fspath(path))


@contextlib.contextmanager
def replacing(path: Path, suffix: str) -> Iterator[str]:
  """Yields a name with this suffix, whose file then replaces `path`."""
  target = path.resolve()
  try:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
      new = os.path.join(scratch, "new" + suffix)
      yield new
      if target.is_file():
        shutil.copymode(target, new)
      os.replace(new, target)
  except OSError as error:
    reason = f"Cannot write {path}: {error.strerror or error}."
    raise OSError(error.errno, reason) from error


@contextlib.contextmanager
def readable(path: Path) -> Iterator[Path]:
  """Yields a name for a file or directory by which Keras 3 knows its format."""
  if (path / MODEL_FILE).is_file():
    path = path / MODEL_FILE
  if not path.is_file() or path.suffix == ".json":
    yield path
    return
  name = path.name.replace(".", "_") + _suffix_for_content(path)
  with tempfile.TemporaryDirectory() as scratch:
    link = Path(scratch, name)
    link.symlink_to(path.absolute())
    yield link


def _suffix_for_content(path: Path) -> str:
  with open(path, "rb") as file:
    if file.read(2) == b"PK":  # It is a zip archive.
      return ".keras"
  with h5py.File(path, "r") as file:
    has_keras_2_layout = "layer_names" in file.attrs or "model_weights" in file
  return ".h5" if has_keras_2_layout else WEIGHTS_SUFFIX
