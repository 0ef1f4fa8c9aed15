"""Reads the config out of a saved Keras model, and nothing else.

A plan needs no weights. Leaving them unread also leaves alone all that can hide
among them: pickles, HDF5's links to other files, and data that expands hugely.
"""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from ipu_tensorflow_addons._support import limits

MAX_CONFIG_BYTES = 128 * 2**20

_CONFIG_FILE = "config.json"
_ZIP_SIGNATURE = b"PK"


class ModelConfig(NamedTuple):
  """A model's config.

  Attributes:
    content: The parsed JSON, which nothing has checked yet.
    is_hdf5: Whether it is from an HDF5 file, and so in Keras's older format.
  """

  content: Any
  is_hdf5: bool


def _require_small(size: int) -> None:
  if size > MAX_CONFIG_BYTES:
    raise ValueError(
      f"Its config is over the limit, {MAX_CONFIG_BYTES >> 20} MiB."
    )


def _from_archive(path: Path) -> bytes:
  """Returns the JSON of the config in a .keras archive."""
  try:
    with zipfile.ZipFile(path) as archive:
      member = archive.getinfo(_CONFIG_FILE)
      _require_small(member.file_size)
      # Python sets no bound on how far the other methods expand.
      if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("It is compressed by a method other than deflate.")
      with archive.open(member) as file:
        return file.read(member.file_size)
  except (zipfile.BadZipFile, KeyError):
    pass
  raise ValueError("It is cut short, or is not a .keras archive.")


def _from_hdf5(path: Path) -> bytes | str:
  """Returns the JSON of the config in an HDF5 file."""
  if not h5py.is_hdf5(path):
    raise ValueError("It is neither an HDF5 file nor a .keras archive.")
  with h5py.File(path, "r") as file:
    text = file.attrs.get("model_config")
  if not isinstance(text, (bytes, str)):
    raise ValueError("It has no config, so it may hold only weights.")
  _require_small(len(text))
  return text


def read_config(path: Path) -> ModelConfig:
  """Returns the config in an HDF5 file, or a .keras archive or directory."""
  if path.is_dir():
    text = limits.read_bytes(path / _CONFIG_FILE, MAX_CONFIG_BYTES)
    return ModelConfig(json.loads(text), is_hdf5=False)
  limits.require_regular_file(path)
  # The name does not tell, since Keras 2.6 writes HDF5 into a .keras file.
  with open(path, "rb") as file:
    is_hdf5 = file.read(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE
  read = _from_hdf5 if is_hdf5 else _from_archive
  return ModelConfig(json.loads(read(path)), is_hdf5)
