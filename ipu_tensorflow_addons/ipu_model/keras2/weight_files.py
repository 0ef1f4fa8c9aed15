"""Has `save_weights` and `load_weights` take Keras 2's paths and arguments."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import marks
from ipu_tensorflow_addons.ipu_model.keras2 import checkpoints, files, hdf5


@patching.wraps("keras.Model.save_weights", when=KERAS_3)
def save_weights_to_any_path(
  save_weights: patching.Function,
  model: keras.Model,
  filepath: files.PathLike,
  overwrite: bool = True,
  save_format: str | None = None,
  options: tf.train.CheckpointOptions | None = None,
  **keras_3_arguments: Any,
) -> None:
  """Keras 2 writes HDF5 or a checkpoint, by the suffix or `save_format`."""
  name = os.fspath(filepath)
  asks_for_hdf5 = files.asks_for_hdf5(save_format)
  is_file = asks_for_hdf5 or name.endswith(files.FILE_SUFFIXES)
  if is_file and save_format and not asks_for_hdf5:
    raise ValueError(
      f"{name} names an HDF5 file, but save_format={save_format!r}. Leave out "
      "the suffix or `save_format`."
    )
  is_sharded = keras_3_arguments.get("max_shard_size") or name.endswith(".json")
  if is_sharded or (is_file and not files.is_local(name)):
    save_weights(model, filepath, overwrite, **keras_3_arguments)
    return
  if not model.built:
    raise ValueError(
      f"The model {model.name} has no weights to save yet. Call it once first."
    )
  if not files.may_write(name if is_file else f"{name}.index", overwrite):
    return

  if name.endswith(files.WEIGHTS_SUFFIX) or keras_3_arguments:
    with files.replacing(Path(name), files.WEIGHTS_SUFFIX) as new:
      save_weights(model, new, **keras_3_arguments)
  elif is_file:
    with files.replacing(Path(name), ".h5") as new:
      hdf5.write_weights(model, new)
  else:
    checkpoints.save(model, name, options)


@patching.wraps("keras.Model.load_weights", when=KERAS_3)
def load_weights_from_any_path(
  load_weights: patching.Function,
  model: keras.Model,
  filepath: files.PathLike,
  by_name: bool = False,
  skip_mismatch: bool = False,
  options: tf.train.CheckpointOptions | None = None,
  **keras_3_arguments: Any,
) -> Any:
  """Keras 2 also reads checkpoints and SavedModels, and files of any name."""
  name = os.fspath(filepath)
  if by_name:
    keras_3_arguments["by_name"] = True
  if prefix := _checkpoint_prefix(name):
    if keras_3_arguments:
      raise NotImplementedError(
        f"{name} is a TensorFlow checkpoint, which is matched by the model's "
        f"structure. Leave out `{next(iter(keras_3_arguments))}`."
      )
    return checkpoints.load(model, prefix, skip_mismatch, options)
  if not files.is_local(name):
    return load_weights(model, name, skip_mismatch, **keras_3_arguments)
  if not os.path.exists(name) and not name.endswith(files.FILE_SUFFIXES):
    raise tf.errors.NotFoundError(
      None, None, f"There is no checkpoint or file at {name}."
    )
  with files.readable(Path(name)) as path:
    if path.suffix != ".h5" or path.name.endswith(files.WEIGHTS_SUFFIX):
      return load_weights(model, path, skip_mismatch, **keras_3_arguments)
    if by_name:
      _check_some_name_matches(model, hdf5.read_layer_names(path), name)
    with marks.loading_h5(path, model, by_name):
      return load_weights(model, path, skip_mismatch, **keras_3_arguments)


def _checkpoint_prefix(path: str) -> str | None:
  """Returns the prefix of the checkpoint at a path, or None if there is none.

  A SavedModel's checkpoint counts, unless a Keras model is stored beside it.
  """
  if path.endswith(files.FILE_SUFFIXES) and tf.io.gfile.exists(path):
    return None
  prefixes = [path]
  if not tf.io.gfile.exists(os.path.join(path, files.MODEL_FILE)):
    prefixes.append(os.path.join(path, "variables", "variables"))
  return next((p for p in prefixes if tf.io.gfile.exists(f"{p}.index")), None)


def _check_some_name_matches(
  model: keras.Model, stored_names: list[str], filepath: str
) -> None:
  names = {layer.name for layer in model.layers if layer.weights}
  if stored_names and names.isdisjoint(stored_names):
    raise ValueError(
      f"No layer with weights in {model.name} has the name of one in "
      f"{filepath}, so nothing would load. Name the layers alike, or leave out "
      "`by_name`."
    )
