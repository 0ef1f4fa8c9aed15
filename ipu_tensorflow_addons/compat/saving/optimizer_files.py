"""Has `load_model` resume our optimizers from .h5 files and SavedModels.

Keras's own readers often start an optimizer afresh, so they are wrapped. For
any other optimizer they do what they did.
"""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any, Iterator, Mapping, Sequence

import numpy as np

from ipu_tensorflow_addons._typing import Model, Optimizer, Variable
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.compat.saving import (
  context_variables,
  optimizer_loss_scale,
  optimizer_state,
)
from ipu_tensorflow_addons.compat.saving.optimizer_state import Entry, ours

if TYPE_CHECKING:
  import h5py


@contextlib.contextmanager
def opened_h5(filepath: str | os.PathLike | h5py.File) -> Iterator[h5py.File]:
  """Opens an h5 file for reading, unless it is open already."""
  import h5py

  if isinstance(filepath, h5py.File):
    yield filepath
  else:
    with h5py.File(filepath, "r") as file:
      yield file


def h5_format() -> Any:
  """Returns the private module in which Keras reads and writes h5 files."""
  return keras_internals.module("saving.hdf5_format")


def read_h5(
  file: h5py.File,
  model: Model,
  weights: Mapping[str, Sequence[Variable]] | None = None,
) -> Sequence[Entry]:
  """Returns the saved variables of a model's optimizer, in the file's order.

  A slot is saved as `SCOPE/WEIGHT/SLOT`, such as `Adam/dense/kernel/m`. Its
  entry has that weight, unless the name fits none of the model's, or several.

  Args:
    file: The model's.
    model: Its layers have the names, and the order of weights, that were saved.
    weights: Or else, its weights by the names that they have in the file.
  """
  weights = weights or _weights_by_saved_name(file, model)
  names = _weight_names(file["optimizer_weights"])
  values = h5_format().load_optimizer_weights_from_hdf5_group(file)
  entries = []
  for name, value in zip(names, values):
    *path, slot_name = name.partition(":")[0].split("/")
    endings = ("/".join(path[start:]) for start in range(len(path)))
    owners = next((weights[end] for end in endings if end in weights), [])
    if len(owners) == 1:
      entries.append(Entry(np.array(value), owners[0], slot_name))
    else:
      entries.append(Entry(np.array(value)))
  return entries


def _weight_names(group: h5py.Group) -> list[str]:
  return h5_format().load_attributes_from_hdf5_group(group, "weight_names")


def _weights_by_saved_name(
  file: h5py.File, model: Model
) -> dict[str, list[Variable]]:
  """Returns the model's weights, by the names that they have in the file."""
  found: dict[str, list[Variable]] = {}
  for layer in model.layers:
    if layer.name not in file["model_weights"]:
      continue
    group = file["model_weights"][layer.name]
    # 8-bit kernels have no slots, and Graphcore's files put them elsewhere.
    names = [n for n in _weight_names(group) if group[n].dtype != np.uint8]
    weights = [
      w for w in h5_format()._legacy_weights(layer) if w.dtype != "uint8"
    ]
    for name, weight in zip(names, weights):
      found.setdefault(name.partition(":")[0], []).append(weight)
  return found


@patching.wraps("keras.src.saving.hdf5_format:load_model_from_hdf5")
def resume_optimizer_from_h5(
  load_model: patching.Function,
  filepath: str | os.PathLike | h5py.File,
  *args: Any,
  **kwargs: Any,
) -> Model:
  """Keras drops our optimizers' state unless it has every slot, in order."""
  with context_variables.setting(optimizer_state.reading_h5, True):
    model = load_model(filepath, *args, **kwargs)
  optimizer = ours(getattr(model, "optimizer", None))
  if not optimizer:
    return model
  with opened_h5(filepath) as file:
    if "optimizer_weights" not in file:
      return model
    entries = read_h5(file, model)
    attributes = file["optimizer_weights"].attrs
    loss_scale = attributes.get(optimizer_loss_scale.KEY, [])
  optimizer_loss_scale.restore(model.optimizer, loss_scale)
  entries = optimizer_loss_scale.restore_leading(model.optimizer, entries)
  values = [entry.value for entry in entries]
  if not (
    optimizer_state.restore(optimizer, model, entries)
    or optimizer_state.restore_in_order(optimizer, model, values)
  ):
    optimizer_state.refuse_to_train(optimizer)
  return model


@patching.wraps(
  "keras.src.saving.hdf5_format:save_optimizer_weights_to_hdf5_group",
  when=not KERAS_3,
)
def save_loss_scale_to_h5(
  save_weights: patching.Function, file: h5py.File, optimizer: Optimizer
) -> None:
  """An h5 file has no place for the loss scale around one of our optimizers."""
  save_weights(file, optimizer)
  is_saved = ours(optimizer) and "optimizer_weights" in file
  if is_saved and optimizer_loss_scale.variables(optimizer):
    attributes = file["optimizer_weights"].attrs
    attributes[optimizer_loss_scale.KEY] = optimizer_loss_scale.values(
      optimizer
    )


@patching.wraps("keras.src.saving.saved_model.load:load", when=not KERAS_3)
def resume_optimizer_from_saved_model(
  load: patching.Function, path: str, *args: Any, **kwargs: Any
) -> Model:
  """Keras reads our optimizer's state, and then compiles a new optimizer."""
  model = load(path, *args, **kwargs)
  optimizer = ours(getattr(model, "optimizer", None))
  if optimizer:
    optimizer_state.create_scalars(optimizer)
    model.load_weights(path).expect_partial()
    # Otherwise the first step would read the file, which may have gone.
    optimizer._restore_unusual_slots()
  return model
