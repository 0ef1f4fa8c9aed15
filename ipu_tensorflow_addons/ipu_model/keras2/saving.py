"""Has `save` and `load_model` take Keras 2's paths and arguments.

Where Keras 2 writes a SavedModel, from which Keras 3 cannot rebuild a model,
the directory gets a `model.keras`. It gets a SavedModel too if one is needed.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, Iterator

import h5py
import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import marks
from ipu_tensorflow_addons.ipu_model.keras2 import files, namespaces


@patching.changes("keras.Model.save", "keras.models.save_model", when=KERAS_3)
def save_to_any_path() -> None:
  """Keras 2 saves a file or a directory, by the suffix or `save_format`."""
  patching.wrap(keras.Model, "save", _save)
  patching.wrap(keras.saving, "save_model", _save)
  namespaces.update("models", save_model=keras.saving.save_model)


@patching.changes("keras.models.load_model", when=KERAS_3)
def load_from_any_path() -> None:
  """Keras 2 loads a directory, or a file of any name, and takes `options`."""
  patching.wrap(keras.saving, "load_model", _load_model)
  namespaces.update("models", load_model=keras.saving.load_model)


def _save(
  save: patching.Function,
  model: keras.Model,
  filepath: Any,
  overwrite: bool = True,
  include_optimizer: bool = True,
  save_format: str | None = None,
  signatures: Any = None,
  options: tf.saved_model.SaveOptions | None = None,
  save_traces: bool = True,  # No format of Keras 3 loads from traces.
  zipped: bool | None = None,
) -> None:
  """Saves a model, given Keras 2's arguments or Keras 3's `zipped`."""
  asks_for_hdf5 = files.asks_for_hdf5(save_format)
  is_file = asks_for_hdf5 or str(filepath).endswith(files.FILE_SUFFIXES)
  is_left_to_keras = zipped is False or not files.is_local(filepath)
  if signatures is not None and (is_file or is_left_to_keras):
    raise ValueError(
      f"{filepath} cannot hold `signatures`. Save to a local directory, whose "
      "name has no suffix, or use `model.export`."
    )

  def write(target: Any, *args: Any, **kwargs: Any) -> None:
    # Keras 3 heeds `include_optimizer` only for HDF5.
    with contextlib.nullcontext() if include_optimizer else _uncompiled(model):
      save(model, target, *args, include_optimizer=include_optimizer, **kwargs)

  if is_left_to_keras:
    write(filepath, overwrite, zipped=zipped)
    return
  path = Path(filepath)
  if not files.may_write(path, overwrite):
    return
  if is_file:
    is_hdf5 = asks_for_hdf5 or path.suffix in files.HDF5_SUFFIXES
    with files.replacing(path, ".h5" if is_hdf5 else ".keras") as new:
      write(new)
    return
  with files.replacing(path / files.MODEL_FILE, ".keras") as new:
    write(new)
  # An earlier SavedModel that stayed would go on serving the old weights.
  if signatures is not None or options or (path / "saved_model.pb").exists():
    tf.saved_model.save(model, os.fspath(path), signatures, options)
    # This described the earlier model to Keras 2.
    (path / "keras_metadata.pb").unlink(missing_ok=True)


@contextlib.contextmanager
def _uncompiled(model: keras.Model) -> Iterator[None]:
  """Hides a model's optimizer, and that the model was compiled, for a while."""
  attributes = vars(model)
  hidden = {"optimizer": None, "compiled": False}
  own = {name: attributes[name] for name in hidden if name in attributes}
  attributes.update(hidden)
  try:
    yield
  finally:
    for name in hidden:
      del attributes[name]
    attributes.update(own)


def _load_model(
  load_model: patching.Function,
  filepath: Any,
  custom_objects: dict[str, Any] | None = None,
  compile: bool = True,
  options: Any = None,  # They choose only the device that reads the file.
  safe_mode: bool = True,
) -> keras.Model:
  """Loads a model, given the arguments of either Keras."""
  if isinstance(options, bool):  # Keras 3 has `safe_mode` in fourth place.
    safe_mode = options
  if not files.is_local(filepath):
    return load_model(filepath, custom_objects, compile, safe_mode)
  if safe_mode and _is_from_keras_2(Path(filepath)):
    return read_keras_2_model(Path(filepath), custom_objects, compile).model
  with files.readable(Path(filepath)) as path:
    model = load_model(path, custom_objects, compile, safe_mode)
    if path.suffix == ".h5":
      marks.restore_from_h5(path, model)
  return model


def _is_from_keras_2(path: Path) -> bool:
  if path.is_dir():
    return (path / "keras_metadata.pb").exists()
  if not h5py.is_hdf5(path):
    return False
  with h5py.File(path, "r") as file:
    return marks.release_of_version(file.attrs.get("keras_version")) is not None


def read_keras_2_model(
  path: Path, custom_objects: dict[str, Any] | None, compile: bool
) -> Any:
  """Returns the `loading.Loaded` for a file that Keras 2 wrote."""
  # That imports our layers, which may be what is importing this.
  from ipu_tensorflow_addons.migration import loading

  loaded = loading.read_model(path, custom_objects, compile)
  loaded.warn_of_lost_optimizer()
  return loaded
