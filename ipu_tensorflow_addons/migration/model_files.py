"""Reads the config out of a saved Keras model, and nothing else.

A config can then be screened before Keras sees it. A plan needs no more, and so
leaves alone all that can hide among weights.
"""

from __future__ import annotations

import enum
import json
import zipfile
from pathlib import Path
from typing import Any, Mapping, NamedTuple

import h5py

from ipu_tensorflow_addons._support import limits
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.compat.keras2 import marks

MAX_CONFIG_BYTES = 128 * 2**20

SAVED_MODEL_FILE = "saved_model.pb"

_CONFIG_FILE = "config.json"
METADATA_FILE = "keras_metadata.pb"
_ZIP_SIGNATURE = b"PK"


class NoConfig(ValueError):
  """A file may hold weights, but does not say how to build their model."""


class Format(enum.Enum):
  ARCHIVE = ".keras"
  HDF5 = "HDF5"
  SAVED_MODEL = "SavedModel"


class ModelConfig(NamedTuple):
  """What a file says of its model, as parsed JSON that nothing has checked.

  Attributes:
    content: The model's class and config.
    format: The file's.
    keras_2_release: The minor release of Keras 2 that wrote it, if one did, and
      in one of its own two formats.
    training: How it was compiled, if it was.
    layers: What a SavedModel also holds of each layer, by `shared_object_id`.
  """

  content: Any
  format: Format
  keras_2_release: int | None = None
  training: Any = None
  layers: Mapping[int, Any] = {}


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


def _from_hdf5(path: Path) -> ModelConfig:
  if not h5py.is_hdf5(path):
    raise ValueError("It is neither an HDF5 file nor a .keras archive.")
  with h5py.File(path, "r") as file:
    text = file.attrs.get("model_config")
    training = file.attrs.get("training_config", "null")
    release = marks.release_of_version(file.attrs.get("keras_version"))
  if not isinstance(text, (bytes, str)):
    raise NoConfig("It has no config, so it may hold only weights.")
  _require_small(len(text) + len(training))
  return ModelConfig(
    json.loads(text), Format.HDF5, release, json.loads(training)
  )


def _from_saved_model(path: Path) -> ModelConfig:
  """Reads what Keras 2 wrote beside a SavedModel. The graph is left unread."""
  if not (path / METADATA_FILE).exists():
    raise NoConfig(
      f"It is a SavedModel with no {METADATA_FILE}, which only Keras 2 writes."
    )
  metadata = tf_internals.saved_metadata_pb2.SavedMetadata.FromString(
    limits.read_bytes(path / METADATA_FILE, MAX_CONFIG_BYTES)
  )
  objects = {node.node_id: json.loads(node.metadata) for node in metadata.nodes}
  if 0 not in objects:
    raise NoConfig("It is a SavedModel, but not one of a Keras model.")
  root = objects[0]
  return ModelConfig(
    root.get("model_config", root),
    Format.SAVED_MODEL,
    marks.release_of_version(root.get("keras_version", "2.6")),
    root.get("training_config"),
    {
      x["shared_object_id"]: x
      for x in objects.values()
      if "shared_object_id" in x
    },
  )


def locate(path: Path) -> Path:
  """Returns the model's file if a directory has one, as those of `run` do."""
  return path / "model.keras" if (path / "model.keras").exists() else path


def read_config(path: Path) -> ModelConfig:
  """Returns the config in a model's file or directory, whatever its name."""
  if (path / SAVED_MODEL_FILE).exists():
    return _from_saved_model(path)
  if (path / _CONFIG_FILE).exists():
    text = limits.read_bytes(path / _CONFIG_FILE, MAX_CONFIG_BYTES)
  elif path.is_dir():
    raise ValueError("It is a directory that holds no model.")
  else:
    limits.require_regular_file(path)
    # The name does not tell, since Keras 2.6 writes HDF5 into a .keras file.
    with open(path, "rb") as file:
      if file.read(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE:
        return _from_hdf5(path)
    text = _from_archive(path)
  content = json.loads(text)
  training = (
    content.get("compile_config") if isinstance(content, dict) else None
  )
  return ModelConfig(content, Format.ARCHIVE, training=training)
