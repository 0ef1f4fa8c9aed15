"""Has Keras 3 save and load as Keras 2.6 does, with its paths and arguments.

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
from typing import Any, Callable, Iterator
from unittest import mock

import h5py
import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.keras2 import checkpoints
from ipu_tensorflow_addons.ipu_model.keras2.moved_names import namespaces

_Original = Callable[..., Any]

_MODEL_FILE = "model.keras"  # What a model's directory holds.
_WEIGHTS_SUFFIX = ".weights.h5"
_HDF5_SUFFIXES = (".h5", ".hdf5")
_FILE_SUFFIXES = (*_HDF5_SUFFIXES, ".keras")

_legacy_hdf5 = keras_internals.module("legacy.saving.legacy_h5_format")


def _is_local(filepath: Any) -> bool:
  return isinstance(filepath, (str, os.PathLike)) and "://" not in str(filepath)


def _wants_hdf5(save_format: str | None) -> bool:
  name = (save_format or "tf").lower().strip()
  if name not in ("tf", "tensorflow", "h5", "hdf5", "keras"):
    raise ValueError(f"`save_format` must be 'tf' or 'h5', not {name!r}.")
  return name in ("h5", "hdf5")


def _may_write(path: Any, overwrite: bool) -> bool:
  """Returns whether to go on. As Keras does, it asks the user if in doubt."""
  ask = keras_internals.module("utils.io_utils").ask_to_proceed_with_overwrite
  return overwrite or not tf.io.gfile.exists(path) or ask(os.fspath(path))


@contextlib.contextmanager
def _replacing(path: Path, suffix: str) -> Iterator[str]:
  """Yields a name to write to, whose file then takes the place of `path`."""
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
def _readable(path: Path) -> Iterator[Path]:
  """Yields a name for a file or directory by which Keras 3 knows its format."""
  if (path / _MODEL_FILE).is_file():
    path = path / _MODEL_FILE
  if not path.is_file() or path.suffix == ".json":
    yield path
    return
  with open(path, "rb") as file:
    suffix = ".keras" if file.read(2) == b"PK" else ".h5"
  if suffix == ".h5":
    with h5py.File(path, "r") as file:
      if "layer_names" not in file.attrs and "model_weights" not in file:
        suffix = _WEIGHTS_SUFFIX
  with tempfile.TemporaryDirectory() as scratch:
    link = Path(scratch, path.name.replace(".", "_") + suffix)
    link.symlink_to(path.absolute())
    yield link


def _export(model: Any, directory: Path, signatures: Any, options: Any) -> None:
  """Writes a SavedModel beside a model's file, in place of any earlier one."""
  tf.saved_model.save(model, os.fspath(directory), signatures, options)
  # It described the earlier model to Keras 2.
  (directory / "keras_metadata.pb").unlink(missing_ok=True)


def _save(
  original: _Original,
  model: Any,
  filepath: Any,
  overwrite: bool = True,
  include_optimizer: bool = True,
  save_format: str | None = None,
  signatures: Any = None,
  options: Any = None,
  save_traces: bool = True,  # No format of Keras 3 loads from traces.
  zipped: bool | None = None,
) -> None:
  is_file = _wants_hdf5(save_format) or str(filepath).endswith(_FILE_SUFFIXES)
  is_keras_3s = zipped is False or not _is_local(filepath)
  if signatures is not None and (is_file or is_keras_3s):
    raise ValueError(
      f"{filepath} cannot hold `signatures`. Save to a local directory, whose "
      "name has no suffix, or use `model.export`."
    )
  with contextlib.ExitStack() as stack:
    if not include_optimizer:  # Keras 3 heeds it only for HDF5.
      hidden = {"optimizer": None, "compiled": False}
      stack.enter_context(mock.patch.dict(vars(model), hidden))
    if is_keras_3s:
      return original(
        model,
        filepath,
        overwrite,
        zipped=zipped,
        include_optimizer=include_optimizer,
      )
    path = Path(filepath)
    if not _may_write(path, overwrite):
      return None
    is_hdf5 = _wants_hdf5(save_format) or path.suffix in _HDF5_SUFFIXES
    target = path if is_file else path / _MODEL_FILE
    with _replacing(target, ".h5" if is_hdf5 else ".keras") as new:
      original(model, new, include_optimizer=include_optimizer)
  # A SavedModel that stayed would go on serving the old weights.
  is_served = (path / "saved_model.pb").exists()
  if not is_file and (is_served or signatures is not None or options):
    _export(model, path, signatures, options)
  return None


def _load_model(
  original: _Original,
  filepath: Any,
  custom_objects: Any = None,
  compile: bool = True,
  options: Any = None,  # They choose only the device that reads the file.
  safe_mode: bool = True,
) -> Any:
  if isinstance(options, bool):  # Keras 3 has `safe_mode` in fourth place.
    safe_mode = options
  if not _is_local(filepath):
    return original(filepath, custom_objects, compile, safe_mode)
  with _readable(Path(filepath)) as path:
    return original(path, custom_objects, compile, safe_mode)


class _KeepingAxis(dict):
  """A layer's config, from which Keras's reader cannot take the `axis`."""

  def pop(self, key: str, *default: Any) -> Any:
    return None if key == "axis" else super().pop(key, *default)


def layer_with_every_axis(
  original: _Original, config: Any, custom_objects: Any = None
) -> Any:
  """Stands in for the HDF5 reader's `model_from_config`.

  That one drops an `axis` with several entries, so the layer gets its default.
  """
  arguments = config.get("config") if isinstance(config, dict) else None
  axis = arguments.get("axis") if isinstance(arguments, dict) else None
  if isinstance(axis, (list, tuple)) and len(axis) > 1:
    config = {**config, "config": _KeepingAxis(config["config"])}
  return original(config, custom_objects)


def _write_hdf5_weights(model: Any, path: str) -> None:
  """Writes weights as Keras 2 does: by layer, and without the optimizer's."""
  parts = {
    layer.name: _legacy_hdf5._legacy_weights(layer) for layer in model.layers
  }
  own = [*model._trainable_variables, *model._non_trainable_variables]
  with h5py.File(path, "w") as file:
    file.attrs.update(backend="tensorflow", keras_version=keras.__version__)
    set_names = _legacy_hdf5.save_attributes_to_hdf5_group
    set_names(file, "layer_names", [name.encode() for name in parts])
    for name, weights in {**parts, "top_level_model_weights": own}.items():
      group = file.create_group(name)
      # Keras's own writer fails if two weights have one path.
      names = [f"{weight.path}:{n}" for n, weight in enumerate(weights)]
      set_names(group, "weight_names", [name.encode() for name in names])
      for weight_name, weight in zip(names, weights):
        group[weight_name] = weight.numpy()


def _save_weights(
  original: _Original,
  model: Any,
  filepath: Any,
  overwrite: bool = True,
  save_format: str | None = None,
  options: Any = None,
  **keras3_arguments: Any,
) -> None:
  name = os.fspath(filepath)
  is_file = _wants_hdf5(save_format) or name.endswith(_FILE_SUFFIXES)
  if is_file and save_format and not _wants_hdf5(save_format):
    raise ValueError(
      f"{name} names an HDF5 file, but save_format={save_format!r}. Leave out "
      "the suffix or `save_format`."
    )
  is_sharded = keras3_arguments.get("max_shard_size") or name.endswith(".json")
  if is_sharded or (is_file and not _is_local(name)):
    original(model, filepath, overwrite, **keras3_arguments)
  elif not model.built:
    raise ValueError(
      f"The model {model.name} has no weights to save yet. Call it once first."
    )
  elif not _may_write(name if is_file else f"{name}.index", overwrite):
    return
  elif name.endswith(_WEIGHTS_SUFFIX) or keras3_arguments:
    with _replacing(Path(name), _WEIGHTS_SUFFIX) as new:
      original(model, new, **keras3_arguments)
  elif is_file:
    with _replacing(Path(name), ".h5") as new:
      _write_hdf5_weights(model, new)
  else:
    checkpoints.save(model, name, options)


def _checkpoint_prefix(name: str) -> str | None:
  """Returns that of the checkpoint at a path, or in the SavedModel there."""
  if name.endswith(_FILE_SUFFIXES) and tf.io.gfile.exists(name):
    return None
  prefixes = [name]
  if not tf.io.gfile.exists(os.path.join(name, _MODEL_FILE)):
    prefixes.append(os.path.join(name, "variables", "variables"))
  return next((p for p in prefixes if tf.io.gfile.exists(f"{p}.index")), None)


def _require_a_shared_name(model: Any, path: Path, name: str) -> None:
  with h5py.File(path, "r") as file:
    group = file if "layer_names" in file.attrs else file.get("model_weights")
    stored = group and _legacy_hdf5.load_attributes_from_hdf5_group(
      group, "layer_names"
    )
  if stored and not any(p.weights and p.name in stored for p in model.layers):
    raise ValueError(
      f"No layer with weights in {model.name} has the name of one in {name}, "
      "so nothing would load. Name the layers alike, or leave out `by_name`."
    )


def _load_weights(
  original: _Original,
  model: Any,
  filepath: Any,
  by_name: bool = False,
  skip_mismatch: bool = False,
  options: Any = None,
  **keras3_arguments: Any,
) -> Any:
  name = os.fspath(filepath)
  if prefix := _checkpoint_prefix(name):
    if by_name or keras3_arguments:
      argument = next(iter(keras3_arguments), "by_name")
      raise NotImplementedError(
        f"{name} is a TensorFlow checkpoint, which is matched by the model's "
        f"structure. Leave out `{argument}`."
      )
    return checkpoints.load(model, prefix, skip_mismatch, options)
  if by_name:
    keras3_arguments["by_name"] = True
  if not _is_local(name):
    return original(model, name, skip_mismatch, **keras3_arguments)
  if not os.path.exists(name) and not name.endswith(_FILE_SUFFIXES):
    raise tf.errors.NotFoundError(
      None, None, f"There is no checkpoint or file at {name}."
    )
  with _readable(Path(name)) as path:
    if by_name and path.suffix == ".h5":
      _require_a_shared_name(model, path, name)
    return original(model, path, skip_mismatch, **keras3_arguments)


def _start_checkpointing(
  original: _Original, callback: Any, filepath: Any, *args: Any, **kwargs: Any
) -> None:
  """Lets ModelCheckpoint take any path, which it hands to the methods above."""
  only_weights = kwargs.get("save_weights_only", args[3:4] and args[3])
  suffix = _WEIGHTS_SUFFIX if only_weights else ".keras"
  original(callback, "x" + suffix, *args, **kwargs)
  callback.filepath = os.fspath(filepath)


def install() -> None:
  checkpoints.install()
  reader = keras_internals.module("legacy.saving.saving_utils")
  patching.around(reader, "model_from_config")(layer_with_every_axis)
  patching.around(keras.Model, "save")(_save)
  patching.around(keras.Model, "save_weights")(_save_weights)
  patching.around(keras.Model, "load_weights")(_load_weights)
  patching.around(keras.callbacks.ModelCheckpoint, "__init__")(
    _start_checkpointing
  )
  for name, replacement in (("save_model", _save), ("load_model", _load_model)):
    patching.around(keras.saving, name)(replacement)
    for namespace in namespaces("models"):
      vars(namespace)[name] = getattr(keras.saving, name)
