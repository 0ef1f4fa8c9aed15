"""Loads a model or its weights from a file of any generation, safely."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence, Union

import h5py
import keras

from ipu_tensorflow_addons._typing import Layer, Model
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.keras2 import adaptation, dropped_masks, marks
from ipu_tensorflow_addons.migration import (
  checkpoints,
  model_files,
  safe_configs,
)
from ipu_tensorflow_addons.migration.keras2 import (
  graphs,
  hdf5_weights,
  training,
)
from ipu_tensorflow_addons.migration.model_files import Format

PathLike = Union[str, "os.PathLike[str]"]


@dataclasses.dataclass
class Loaded:
  """A model, and what its file held that the model does not show.

  Attributes:
    model: It has the stored weights.
    builder: What built it, if Keras 2 wrote the file.
    lost_optimizer: Why the file's optimizer is not the model's, if it had one.
  """

  model: Model
  builder: graphs.Builder | None = None
  lost_optimizer: str | None = None

  def warn_of_lost_optimizer(self) -> None:
    if self.lost_optimizer:
      message = f"{self.model.name} is not compiled. {self.lost_optimizer}"
      warnings.warn(message, stacklevel=3)


def load_model(
  path: PathLike,
  custom_objects: Mapping[str, Any] | None = None,
  compile: bool = True,
) -> Model:
  """Loads a model that any Keras saved, with Graphcore's layers or ours.

  Nothing that the file names is run, unless it is Keras's, ours, or a class or
  function that your program has given or registered.

  Args:
    path: An h5 file, a SavedModel of Keras 2's, or a `.keras` file.
    custom_objects: Your own classes and functions, by their saved names. Only
      Keras 2's files take them.
    compile: Whether to restore the optimizer, the loss and the metrics. If that
      cannot be done, there is a warning, and the model is not compiled.

  Raises:
    ValueError: It cannot be rebuilt safely, a weight is left unmatched, or the
      masks in a class of yours are in doubt.
  """
  loaded = read_model(Path(path), custom_objects, compile)
  loaded.warn_of_lost_optimizer()
  return loaded.model


def load_weights(
  model: Model, path: PathLike, hand_on_masks: bool = False
) -> None:
  """Loads stored weights, and any optimizer's state, into a model of yours.

  Layers are matched by the model's structure, as Keras 2 matches them. If it
  trained the weights, any layers that Keras 3 has changed then compute as they
  did there, and a warning names them.

  Args:
    model: It must be built. Compile it first to resume its optimizer.
    path: A checkpoint's prefix or directory, a SavedModel, or any file of
      weights or of a whole model.
    hand_on_masks: Says that the model has the masks that it was trained with.
      Graphcore's `Dropout`, norms and markers dropped a mask, and ours do not.

  Raises:
    ValueError: A weight of the model's or of the file's is left unmatched, or
      the masks are in doubt. The message names the weight or the layers.
  """
  read_weights(model, Path(path), hand_on_masks)


def read_weights(model: Model, path: Path, hand_on_masks: bool) -> Loaded:
  """Does as `load_weights`, and says whether an optimizer was left behind."""
  if not model.built:
    raise ValueError(f"{model.name} has no weights yet. Call it once first.")
  path = _existing(path)
  if hand_on_masks or _names_our_classes(path):
    with dropped_masks.vouched_for():
      loaded = _read_weights(model, path)
    if hand_on_masks:  # The file itself may record a doubt.
      dropped_masks.dismiss(model)
    return loaded
  try:
    return _read_weights(model, path)
  except dropped_masks.MasksInDoubtError as doubt:
    raise ValueError(doubt.advising("pass `hand_on_masks=True`")) from None


def _names_our_classes(path: Path) -> bool:
  """Returns whether a file has a config that our package has written."""
  try:
    content = json.dumps(read_config(path).content)
  except ValueError:
    return False
  return serialization.registered_name("") in content


def _read_weights(model: Model, path: Path) -> Loaded:
  is_compiled = getattr(model, "optimizer", None) is not None
  if prefix := checkpoints.prefix_of(path):
    checkpoint = checkpoints.Checkpoint(model, prefix)
    checkpoint.resume_optimizer()
    has_optimizer = checkpoint.has_optimizer
  elif _has_keras_2_layout(path):
    with hdf5_weights.opened(path) as file:
      matches = hdf5_weights.match(file, model, lambda part: part.layers)
      with marks.loading_h5(path, model):
        hdf5_weights.assign(matches)
      if is_compiled:
        training.resume_from_hdf5(model, file, matches)
      has_optimizer = "optimizer_weights" in file
  elif path.suffix == ".json":  # It lists the shards that are beside it.
    model.load_weights(path)
    has_optimizer = False
  else:
    suffix = ".weights.h5" if h5py.is_hdf5(path) else ".keras"
    with _named(path, suffix) as name:
      model.load_weights(name)
    has_optimizer = False
  if has_optimizer and not is_compiled:
    return Loaded(
      model, lost_optimizer="The model that took the weights has none."
    )
  return Loaded(model)


def read_model(
  path: Path,
  custom_objects: Mapping[str, Any] | None = None,
  compile: bool = True,
) -> Loaded:
  """Does as `load_model`, and returns what it learnt on the way."""
  path = _existing(path)
  saved = read_config(path)
  if saved.keras_2_release is None:
    return _read_keras_3(path, saved, compile)
  builder = graphs.Builder(saved, custom_objects or {})
  with contextlib.ExitStack() as open_files:
    if saved.format is Format.HDF5:
      file = open_files.enter_context(hdf5_weights.opened(path))
      model, matches = _build_for_hdf5(builder, file)
      hdf5_weights.assign(matches)
      resume: Callable[[], None] = functools.partial(
        training.resume_from_hdf5, model, file, matches
      )
    else:
      model = _require_built(builder.build())
      prefix = f"{path}/variables/variables"
      resume = checkpoints.Checkpoint(
        model, prefix, builder.orders
      ).resume_optimizer
    adaptation.refuse_masks_on_older_keras(model)
    if compile and saved.training:
      if builder.lacks_losses:
        reason = "It would train without the term that `add_loss` gave it."
        return Loaded(model, builder, reason)
      try:
        training.compile_as_saved(model, saved.training, custom_objects or {})
        resume()
      except (ValueError, TypeError) as error:
        model.optimizer, model.compiled = None, False
        return Loaded(model, builder, _sentence(error))
  return Loaded(model, builder)


def build_without_weights(saved: model_files.ModelConfig) -> Model:
  """Returns the model that one of Keras 2's configs describes."""
  return graphs.Builder(saved, {}).build()


def read_config(path: Path) -> model_files.ModelConfig:
  """Does as `model_files.read_config`, and explains a checkpoint too."""
  is_saved_model = (path / model_files.SAVED_MODEL_FILE).exists()
  if not is_saved_model and checkpoints.prefix_of(path):
    raise model_files.NoConfig("It is a checkpoint, which holds only weights.")
  return model_files.read_config(path)


def _existing(path: Path) -> Path:
  path = model_files.locate(path.expanduser())
  if not (path.exists() or checkpoints.prefix_of(path)):
    raise FileNotFoundError(f"There is no file or checkpoint at {path}.")
  return path


def _has_keras_2_layout(path: Path) -> bool:
  if not path.is_file():
    raise ValueError(f"{path} holds no checkpoint and no model.")
  if not h5py.is_hdf5(path):
    return False
  with hdf5_weights.opened(path) as file:
    return hdf5_weights.has_keras_2_layout(file)


def _require_built(model: Model) -> Model:
  if not model.built:
    raise model_files.NoConfig("It does not have the shapes of its inputs.")
  return model


def _build_for_hdf5(
  builder: graphs.Builder, file: h5py.File
) -> tuple[Model, list[hdf5_weights.Match]]:
  """Builds a model, and matches its weights to the file's.

  Graphcore's layers save neither their names nor their dtypes. Their weights
  have both, so a model that has guessed either wrongly is built again.
  """

  def order(part: Model) -> Sequence[Layer]:
    return builder.orders.get(id(part), part.layers)

  model = _require_built(builder.build())
  matches = hdf5_weights.match(file, model, order)
  is_stale = False
  for name, array, weight, layer in matches:
    config = builder.configs.get(id(layer), {})
    if id(layer) in builder.graphcores and "dtype" not in config:
      owner = name.split("/")[-2] if "/" in name else layer.name
      is_stale |= (array.dtype, owner) != (weight.dtype, layer.name)
      builder.recovered[id(config)] = {"dtype": array.dtype.name, "name": owner}
  if is_stale:
    model = builder.build()
    matches = hdf5_weights.match(file, model, order)
  return model, matches


def _read_keras_3(
  path: Path, saved: model_files.ModelConfig, compile: bool
) -> Loaded:
  """Has Keras load one of its own files, if the config is safe."""
  safe_configs.count_calls(safe_configs.screened(saved.content))
  lost_optimizer = None
  try:
    safe_configs.screened(saved.training if compile else None)
  except safe_configs.Unsafe as error:
    compile, lost_optimizer = False, _sentence(error)
  with _named(path, ".h5" if saved.format is Format.HDF5 else ".keras") as name:
    model = keras.saving.load_model(name, compile=compile, safe_mode=True)
  if saved.format is Format.HDF5:
    marks.restore_from_h5(path, model)
  return Loaded(model, lost_optimizer=lost_optimizer)


@contextlib.contextmanager
def _named(path: Path, suffix: str) -> Iterator[str]:
  """Yields a name for a file, whose suffix tells Keras its format."""
  with tempfile.TemporaryDirectory() as scratch:
    link = Path(scratch, "model" + ("" if path.is_dir() else suffix))
    link.symlink_to(path.absolute())
    yield str(link)


def _sentence(error: Exception) -> str:
  text = str(error).strip().split("\n")[0].rstrip(".")
  return f"{text[:1].upper()}{text[1:]}."
