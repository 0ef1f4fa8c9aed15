"""Keeps our optimizers' whole state in .keras and .weights.h5 files.

Keras gives each object a store of arrays. Ours has the variables by number, the
hyperparameters by name, and a layout that says whose slot each variable is:

  {"class": "AdamIpuOptimizer",
   "shapes": [[3, 2], [2]],
   "slots": [null, [0, "m"], [1, "m"], [0, "v"], [1, "v"]]}

`shapes` are those of the model's weights. `slots` has an item for each numbered
variable: its weight's index and its own name, or null if it is not a slot.
"""

from __future__ import annotations

import contextvars
import functools
import json
import warnings
from typing import Any, MutableMapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Model, Optimizer, Variable
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.compat.saving import (
  context_variables,
  late_keras2,
  optimizer_loss_scale,
  optimizer_state,
)
from ipu_tensorflow_addons.compat.saving.optimizer_state import Entry, ours

# Keras's stores act as this, but some can be listed only by their `keys()`.
Store = MutableMapping[str, Any]

_LAYOUT_KEY = "layout"

# The model that a file is being written from, or read into.
_model: contextvars.ContextVar[Model] = contextvars.ContextVar(
  "model", default=None
)


class WithStore(optimizer_state.Resumable):
  """A mixin that saves and loads an optimizer's part of the file."""

  def save_own_variables(self, store: Store) -> None:
    _save_to_store(self, store)

  def load_own_variables(self, store: Store) -> None:
    _load_from_store(self, store)

  if late_keras2.IN_USE:

    def build(self, variables: Sequence[Variable]) -> None:
      """Makes the slots. The reader of .keras files calls it."""
      _build(self, variables)


def _hyper_variables(optimizer: Optimizer) -> dict[str, tf.Variable]:
  """Returns the hyperparameters that are variables, by name."""
  optimizer_state.create_scalars(optimizer)
  return {
    name: value
    for name, value in optimizer._hyper.items()
    if isinstance(value, tf.Variable)
  }


def _weight_shapes(model: Model) -> list[list[int]]:
  return [list(weight.shape) for weight in optimizer_state.all_weights(model)]


def _save_to_store(optimizer: Optimizer, store: Store) -> None:
  optimizer_state.create_scalars(optimizer)
  for number, value in enumerate(optimizer.get_weights()):
    store[str(number)] = value
  for name, variable in _hyper_variables(optimizer).items():
    store[name] = variable.numpy()
  weights = optimizer_state.all_weights(_model.get())
  indices = {optimizer._weight_key(w): i for i, w in enumerate(weights)}
  layout = {
    "class": type(optimizer).__name__,
    "shapes": _weight_shapes(_model.get()),
    "slots": [
      [indices.get(optimizer._weight_key(slot.weight)), slot.name]
      if slot
      else None
      for slot in optimizer_state.slots_in_order(optimizer)
    ],
  }
  store[_LAYOUT_KEY] = np.frombuffer(json.dumps(layout).encode(), np.uint8)


def _numbered_values(
  store: Store, limit: int | None = None
) -> list[np.ndarray]:
  """Returns the values that a store has under "0", "1" and so on."""
  count = sum(key.isdecimal() for key in store.keys())  # noqa: SIM118
  return [np.array(store[str(number)]) for number in range(count)[:limit]]


def _load_from_store(optimizer: Optimizer, store: Store) -> bool:
  """Restores an optimizer, if the store is for its class and this model.

  If it is, but the variables do not fit, the optimizer will refuse to train.

  Returns:
    Whether the store was for it.
  """
  model, values = _model.get(), _numbered_values(store)
  names = {key for key in store.keys() if not key.isdecimal()}  # noqa: SIM118
  if not values:
    return False
  if _LAYOUT_KEY in names:
    layout = json.loads(np.array(store[_LAYOUT_KEY]).tobytes())
    is_same_class = layout["class"] == type(optimizer).__name__
    is_for_it = is_same_class and layout["shapes"] == _weight_shapes(model)
    fits = is_for_it and _restore_layout(optimizer, values, layout["slots"])
  else:  # Only the hyperparameters tell which optimizer wrote it.
    own = set(_hyper_variables(optimizer)) - {"learning_rate"}
    saved = names - {"learning_rate"}
    may_fit = own == saved or not saved
    fits = may_fit and optimizer_state.restore_in_order(
      optimizer, model, values
    )
    is_for_it = fits or (bool(names) and own == saved)

  if not is_for_it:
    warnings.warn(
      f"{type(optimizer).__name__} is left as it was, because the file holds "
      "the state of another optimizer, or for another model.",
      stacklevel=2,
    )
    return False
  if not fits:
    optimizer_state.refuse_to_train(optimizer)
  for name, variable in _hyper_variables(optimizer).items():
    if name in names:
      variable.assign(np.array(store[name]))
  return True


def _restore_layout(
  optimizer: Optimizer,
  values: Sequence[np.ndarray],
  slots: Sequence[tuple[int | None, str] | None],
) -> bool:
  """Restores values by a layout's `slots`. Returns whether they fitted."""
  model = _model.get()
  # Slots for weights outside the model can be placed only by their order.
  has_outsiders = any(slot and slot[0] is None for slot in slots)
  if has_outsiders and optimizer_state.assign(optimizer.weights, values):
    return True
  weights = optimizer_state.all_weights(model)
  entries = []
  for value, slot in zip(values, slots):
    if slot is None:
      entries.append(Entry(value))
    elif slot[0] is not None:
      entries.append(Entry(value, weights[slot[0]], slot[1]))
  # One of a model's several optimizers is for only some of its weights.
  has_slots = any(entry.slot_name for entry in entries)
  return optimizer_state.restore(
    optimizer, None if has_slots else model, entries
  )


@patching.wraps(
  "keras.src.saving.saving_lib:_save_state",
  "keras.src.saving.saving_lib:_load_state",
  when=KERAS_3 or late_keras2.IN_USE,
)
def note_the_model(
  walk: patching.Function, root: Any, *args: Any, **kwargs: Any
) -> Any:
  """Our optimizers save slots by weight, but Keras does not name the model."""
  if _model.get() is not None:  # These functions recurse.
    return walk(root, *args, **kwargs)
  with context_variables.setting(_model, root):
    return walk(root, *args, **kwargs)


@patching.wraps(
  "keras.optimizers.LossScaleOptimizer.load_own_variables", when=KERAS_3
)
def load_only_the_loss_scale(
  load_own_variables: patching.Function, optimizer: Optimizer, store: Store
) -> None:
  """The loss scaler skips its state if our optimizer has not made its slots.

  Keras goes on to the inner optimizer, which has a store of its own.
  """
  if not ours(optimizer):
    load_own_variables(optimizer, store)
    return
  values = _numbered_values(store, limit=5)
  if optimizer_loss_scale.count_leading(values) == 4:
    optimizer_loss_scale.restore(optimizer, values[2:4])


@patching.wraps(
  "keras.src.saving.saving_lib:_load_state", when=late_keras2.IN_USE
)
def note_layer_names(
  load_state: patching.Function, root: Any, *args: Any, **kwargs: Any
) -> Any:
  """The reader leaves layers' names out of weights', where LAMB looks."""
  if _model.get() is None and isinstance(root, keras.Model):
    late_keras2.note_layer_names(root)
  return load_state(root, *args, **kwargs)


@patching.wraps(
  "keras.src.saving.saving_lib:_is_keras_trackable", when=late_keras2.IN_USE
)
def save_our_optimizers(is_trackable: patching.Function, value: Any) -> bool:
  """A .keras file leaves out an optimizer that has Keras 2.6's hooks."""
  is_optimizer = isinstance(value, (WithStore, _keras2_loss_scaler()))
  return (is_optimizer and bool(ours(value))) or is_trackable(value)


@patching.changes(
  adding=(
    "keras.src.mixed_precision.loss_scale_optimizer:LossScaleOptimizer.build",
    "keras.src.mixed_precision.loss_scale_optimizer:"
    "LossScaleOptimizer.load_own_variables",
    "keras.src.mixed_precision.loss_scale_optimizer:"
    "LossScaleOptimizer.save_own_variables",
  ),
  when=late_keras2.IN_USE,
)
def give_the_loss_scaler_a_store() -> None:
  """A .keras file leaves out the loss scaler around one of our optimizers."""
  scaler = _keras2_loss_scaler()
  scaler.build = _only_around_ours(_build)
  scaler.load_own_variables = _only_around_ours(_load_with_loss_scale)
  scaler.save_own_variables = _only_around_ours(_save_with_loss_scale)


def _keras2_loss_scaler() -> Any:
  module = keras_internals.module("mixed_precision.loss_scale_optimizer")
  return module.LossScaleOptimizer


def _only_around_ours(method: patching.Function) -> property:
  """Returns a method that a loss scaler has only if it wraps our optimizer."""

  def bind(scaler: Optimizer) -> patching.Function:
    if not ours(scaler):
      raise AttributeError(method.__name__)
    return functools.partial(method, scaler)

  return property(bind)


def _build(optimizer: Optimizer, variables: Sequence[Variable]) -> None:
  ours(optimizer)._create_all_weights(variables)


def _save_with_loss_scale(scaler: Optimizer, store: Store) -> None:
  _save_to_store(ours(scaler), store)
  if optimizer_loss_scale.variables(scaler):
    store[optimizer_loss_scale.KEY] = optimizer_loss_scale.values(scaler)


def _load_with_loss_scale(scaler: Optimizer, store: Store) -> None:
  was_for_it = _load_from_store(ours(scaler), store)
  if was_for_it and optimizer_loss_scale.KEY in store:
    saved = np.array(store[optimizer_loss_scale.KEY])
    optimizer_loss_scale.restore(scaler, saved)
