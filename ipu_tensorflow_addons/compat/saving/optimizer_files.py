"""Has `load_model` resume our optimizers from .h5 files and SavedModels.

Keras's own readers often start an optimizer afresh, so they are wrapped. For
any other optimizer they do what they did.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, Sequence

import numpy as np

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals
from ipu_tensorflow_addons.compat.saving import (
  optimizer_loss_scale,
  optimizer_patching,
  optimizer_state,
)
from ipu_tensorflow_addons.compat.saving.optimizer_state import Entry, ours


@contextlib.contextmanager
def opened_h5(filepath: Any) -> Iterator[Any]:
  import h5py

  if isinstance(filepath, h5py.File):
    yield filepath
  else:
    with h5py.File(filepath, "r") as file:
      yield file


def h5_format() -> Any:
  if KERAS_3:
    return keras_internals.module("legacy.saving.legacy_h5_format")
  try:
    return keras_internals.module("saving.legacy.hdf5_format")
  except ModuleNotFoundError:  # Before Keras 2.11.
    return keras_internals.module("saving.hdf5_format")


def read_h5(file: Any, model: Any) -> Sequence[Entry]:
  """Returns an optimizer's variables, with the weights that their names give.

  A slot's name is any scope, its weight's name, and then its own.
  """
  h5 = h5_format()
  weights: dict[str, list[Any]] = {}
  for layer in model.layers:
    if layer.name in file["model_weights"]:
      group = file["model_weights"][layer.name]
      names = h5.load_attributes_from_hdf5_group(group, "weight_names")
      # 8-bit kernels have no slots, and Graphcore's files put them elsewhere.
      names = [name for name in names if group[name].dtype != np.uint8]
      own = [w for w in h5._legacy_weights(layer) if w.dtype != "uint8"]
      for name, weight in zip(names, own):
        weights.setdefault(name.partition(":")[0], []).append(weight)

  group, entries = file["optimizer_weights"], []
  names = h5.load_attributes_from_hdf5_group(group, "weight_names")
  for name, value in zip(
    names, h5.load_optimizer_weights_from_hdf5_group(file)
  ):
    *path, slot_name = name.partition(":")[0].split("/")
    endings = ("/".join(path[start:]) for start in range(len(path)))
    owners = next((weights[end] for end in endings if end in weights), [])
    owner = (owners[0], slot_name) if len(owners) == 1 else ()
    entries.append(Entry(np.array(value), *owner))
  return entries


def _load_h5(
  original: optimizer_patching.Original,
  filepath: Any,
  *args: Any,
  **kwargs: Any,
) -> Any:
  with optimizer_patching.setting(optimizer_state.reading_h5, True):
    model = original(filepath, *args, **kwargs)
  optimizer = ours(getattr(model, "optimizer", None))
  if not optimizer:
    return model
  with opened_h5(filepath) as file:
    if "optimizer_weights" not in file:
      return model
    entries = read_h5(file, model)
    loss_scale = file["optimizer_weights"].attrs.get(
      optimizer_loss_scale.KEY, []
    )
  optimizer_loss_scale.restore(model.optimizer, loss_scale)
  entries = optimizer_loss_scale.restore_leading(model.optimizer, entries)
  values = [entry.value for entry in entries]
  if not (
    optimizer_state.restore(optimizer, model, entries)
    or optimizer_state.restore_in_order(optimizer, model, values)
  ):
    optimizer_state.refuse_to_train(optimizer)
  return model


def _save_keras2_h5(
  original: optimizer_patching.Original, file: Any, optimizer: Any
) -> None:
  original(file, optimizer)
  is_saved = ours(optimizer) and "optimizer_weights" in file
  if is_saved and optimizer_loss_scale.variables(optimizer):
    file["optimizer_weights"].attrs[optimizer_loss_scale.KEY] = (
      optimizer_loss_scale.values(optimizer)
    )


def _load_saved_model(
  original: optimizer_patching.Original, path: Any, *args: Any, **kwargs: Any
) -> Any:
  """Keras 2 reads the optimizer's state, and then compiles a new optimizer."""
  model = original(path, *args, **kwargs)
  optimizer = ours(getattr(model, "optimizer", None))
  if optimizer:
    optimizer_state.create_scalars(optimizer)
    model.load_weights(path).expect_partial()
    # Otherwise the first step would read the file, which may have gone.
    optimizer._restore_unusual_slots()
  return model


def install() -> None:
  wrap = optimizer_patching.wrap
  wrap(h5_format(), "load_model_from_hdf5", _load_h5)
  if not KERAS_3:
    wrap(h5_format(), "save_optimizer_weights_to_hdf5_group", _save_keras2_h5)
    wrap(
      keras_internals.module("saving.saved_model.load"),
      "load",
      _load_saved_model,
    )
