"""Reads a set of fixtures, which anyone may have written."""

from __future__ import annotations

import json
import math
import os
import pickle
import re
import reprlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from ipu_tensorflow_addons._support import limits
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.cli.goldens import catalogue

MANIFEST = "manifest.json"
VERSION = 1
MAX_BYTES = 256 * 2**20  # The largest array of a default set has under 1 MiB.
MAX_HEADER_BYTES = 10_000  # NumPy writes 128, and parses them as Python.
MAX_MANIFEST_BYTES = 2**20
MAX_FOLDERS = 10_000
MAX_ARGUMENT = 10_000  # Some are sizes, such as the width of a beam.

_HOW_TO_SAVE = "Write it with np.save, from an array of numbers."
_DAMAGED = "is truncated, or has a damaged header. Write it again."


class Contents(NamedTuple):
  """A set's operation, and its folders with the arguments of each."""

  op: str
  folders: dict[str, catalogue.Arguments]


def find(directory: Path, name: str) -> Path:
  """Returns the path of a directory's entry, ignoring the case of its name."""
  if not (directory / name).exists() and directory.is_dir():
    for entry in directory.iterdir():
      if entry.name.lower() == name.lower():
        return entry
  return directory / name


def require_directory(directory: Path) -> None:
  """Refuses a directory that is missing or empty."""
  if not directory.is_dir():
    raise UserError(f"There is no directory at {directory}.")
  if not any(directory.iterdir()):
    raise UserError(
      f"{directory} is empty. `ipu-addons goldens generate` writes a set."
    )


def read_contents(directory: Path) -> Contents:
  """Returns what a set holds. One with no manifest is a set of tensordot."""
  require_directory(directory)
  if find(directory, MANIFEST).exists():
    return _read_manifest(find(directory, MANIFEST))
  names = sorted(
    entry.name
    for entry in directory.iterdir()
    if re.match(r"test_", entry.name, re.IGNORECASE) and entry.is_dir()
  )
  if not names:
    raise UserError(
      f"{directory} has no {MANIFEST}, and no folder named like Test_2_2. "
      "Give the directory that holds a set's folders."
    )
  return Contents(catalogue.TENSORDOT, {name: {} for name in names})


def _is_folder_name(name: str) -> bool:
  """Returns whether a name is that of an entry of the set, and not a path."""
  return (
    name.isprintable()
    and "/" not in name
    and name not in ("", ".", "..")
    and len(name.encode()) < 256
  )


def _checked_arguments(arguments: Any) -> catalogue.Arguments:
  """Returns a folder's arguments, if they hold only text and small numbers."""
  for name, value in dict(arguments).items():
    for item in value if isinstance(value, list) else [value]:
      is_small = isinstance(item, (int, float)) and abs(item) <= MAX_ARGUMENT
      if not (is_small or item is None or isinstance(item, str)):
        raise ValueError(
          f"{reprlib.repr(name)} must be text or a number of up to "
          f"{MAX_ARGUMENT:,}, but is {reprlib.repr(item)}"
        )
  return dict(arguments)


def _read_manifest(path: Path) -> Contents:
  try:
    manifest = json.loads(limits.read_bytes(path, MAX_MANIFEST_BYTES))
    if manifest["version"] > VERSION:
      raise UserError(
        f"{path} has version {manifest['version']}, and this release reads up "
        f"to {VERSION}. Upgrade ipu_tensorflow_addons."
      )
    op, folders = manifest["op"], manifest["folders"]
    if op not in catalogue.OPERATIONS:
      raise ValueError(f"no operation is called {reprlib.repr(op)}")
    if not (folders and all(map(_is_folder_name, folders))):
      raise ValueError("`folders` must name folders beside it")
    if len(folders) > MAX_FOLDERS:
      raise ValueError(f"it names more than {MAX_FOLDERS:,} folders")
    return Contents(
      op, {name: _checked_arguments(folders[name]) for name in folders}
    )
  except limits.Refused as error:
    raise UserError(f"{error} Generate the set again.") from None
  except (
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
  ) as error:
    raise UserError(
      f"{path} is not a manifest ({type(error).__name__}: {error}). "
      "Generate the set again or, for a tensordot set, remove this file."
    ) from None


def read_array(folder: Path, name: str) -> np.ndarray:
  """Returns the array in `name.npy`, in native byte order, if it is safe."""
  path = find(folder, f"{name}.npy")
  try:
    limits.require_regular_file(path)
    with open(path, "rb") as file:
      if problem := _header_problem(file):
        raise UserError(f"{path} {problem}")
    array = np.load(path, allow_pickle=False)
  except limits.Refused as error:
    raise UserError(str(error)) from None
  except (TypeError, ValueError):
    # NumPy found a fault that the check of the header did not.
    raise UserError(f"{path} {_DAMAGED}") from None
  except OSError as error:
    raise UserError(f"Cannot read {path}: {error.strerror}.") from None
  return array.astype(array.dtype.newbyteorder("="), copy=False)


def _header_problem(file: BinaryIO) -> str:
  """Returns why an .npy file must not be loaded, or nothing if it may be.

  It reads only the header. The reason is worded to follow the name of the file.
  """
  start = file.read(len(npy.MAGIC_PREFIX))
  if start.startswith(pickle.PROTO):
    return f"is a pickle, which is never loaded. {_HOW_TO_SAVE}"
  if not npy.MAGIC_PREFIX.startswith(start):
    return f"is not in NumPy's .npy format. {_HOW_TO_SAVE}"
  file.seek(0)
  try:
    if npy.read_magic(file) == (1, 0):
      length_bytes, read_header = 2, npy.read_array_header_1_0
    else:
      length_bytes, read_header = 4, npy.read_array_header_2_0
    length = int.from_bytes(file.read(length_bytes), "little")
    if length > MAX_HEADER_BYTES:
      return f"has a header of over {MAX_HEADER_BYTES:,} bytes. {_HOW_TO_SAVE}"
    file.seek(npy.MAGIC_LEN)
    shape, _, dtype = read_header(file)
    # This raises for a negative size, or for more axes than NumPy allows.
    np.broadcast_to(0, [min(size, 1) for size in shape])
  except Exception:  # NumPy passes on its parsers' errors.
    return _DAMAGED
  if dtype.hasobject:
    return f"holds pickled objects, which are never loaded. {_HOW_TO_SAVE}"
  if dtype.kind not in "biuf":
    return f"holds {dtype}, and not real numbers. {_HOW_TO_SAVE}"
  needed = math.prod(max(size, 1) for size in shape) * dtype.itemsize
  if needed > MAX_BYTES:
    return (
      f"is too large: its shape is {reprlib.repr(shape)}, and the limit is "
      f"{MAX_BYTES >> 20} MiB. Use smaller operands."
    )
  found = os.fstat(file.fileno()).st_size - file.tell()
  if found < needed and all(shape):
    return f"is truncated: it has {found} of {needed} bytes. Write it again."
  return ""
