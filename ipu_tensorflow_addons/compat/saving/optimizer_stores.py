"""Keeps our optimizers' whole state in .keras and .weights.h5 files.

Keras gives each object a store of arrays. Ours has the variables by number, the
hyperparameters by name, and a layout that says whose slot each variable is.
That needs the model, of which Keras tells an optimizer nothing, so two of its
private functions are wrapped to note it.
"""

from __future__ import annotations

import contextvars
import functools
import json
import warnings
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals
from ipu_tensorflow_addons.compat.saving import (
  late_keras2,
  optimizer_loss_scale,
  optimizer_patching,
  optimizer_state,
)
from ipu_tensorflow_addons.compat.saving.optimizer_state import Entry, ours

# The key of what says whose slot each variable in a .keras file is.
_LAYOUT = "layout"

# What a .keras or .weights.h5 file is being written from, or read into.
_model: contextvars.ContextVar[Any] = contextvars.ContextVar(
  "model", default=None
)


def _with_model(
  original: optimizer_patching.Original, root: Any, *args: Any, **kwargs: Any
) -> Any:
  if _model.get() is not None:
    return original(root, *args, **kwargs)
  with optimizer_patching.setting(_model, root):
    return original(root, *args, **kwargs)


def _hyper_variables(optimizer: Any) -> dict[str, tf.Variable]:
  optimizer_state.create_scalars(optimizer)
  hypers = optimizer._hyper.items()
  return {name: x for name, x in hypers if isinstance(x, tf.Variable)}


def _weight_shapes(model: Any) -> list[list[int]]:
  return [list(w.shape) for w in optimizer_state.all_weights(model)]


def _save_to_store(optimizer: Any, store: Any) -> None:
  optimizer_state.create_scalars(optimizer)
  for place, value in enumerate(optimizer.get_weights()):
    store[str(place)] = value
  for name, variable in _hyper_variables(optimizer).items():
    store[name] = variable.numpy()
  weights = optimizer_state.all_weights(_model.get())
  places = {optimizer._weight_key(w): i for i, w in enumerate(weights)}
  layout = {
    "class": type(optimizer).__name__,
    "shapes": _weight_shapes(_model.get()),
    "slots": [
      slot and [places.get(optimizer._weight_key(slot.weight)), slot.name]
      for slot in optimizer_state.slots_in_order(optimizer)
    ],
  }
  store[_LAYOUT] = np.frombuffer(json.dumps(layout).encode(), np.uint8)


def _numbered(store: Any, most: int | None = None) -> list[np.ndarray]:
  count = sum(key.isdecimal() for key in store.keys())  # noqa: SIM118
  return [np.array(store[str(place)]) for place in range(count)[:most]]


def _load_from_store(optimizer: Any, store: Any) -> bool:
  """Returns whether the store was for such an optimizer of such a model."""
  model, values = _model.get(), _numbered(store)
  names = {key for key in store.keys() if not key.isdecimal()}  # noqa: SIM118
  if not values:
    return False
  if _LAYOUT in names:
    layout = json.loads(np.array(store[_LAYOUT]).tobytes())
    is_for_us = layout["class"] == type(optimizer).__name__ and (
      layout["shapes"] == _weight_shapes(model)
    )
    fits = is_for_us and _restore_layout(optimizer, values, layout["slots"])
  else:  # Only the hyperparameters tell which optimizer wrote it.
    own, saved = (
      set(group) - {"learning_rate"}
      for group in (_hyper_variables(optimizer), names)
    )
    fits = (own == saved or not saved) and (
      optimizer_state.restore_in_order(optimizer, model, values)
    )
    is_for_us = fits or (bool(names) and own == saved)

  if not is_for_us:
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
  optimizer: Any, values: Sequence[np.ndarray], slots: Sequence[Any]
) -> bool:
  model = _model.get()
  # Slots for weights outside the model can be placed only by their order.
  has_outsiders = any(slot and slot[0] is None for slot in slots)
  if has_outsiders and optimizer_state.assign(optimizer.weights, values):
    return True
  weights = optimizer_state.all_weights(model)
  entries = [
    Entry(value, weights[slot[0]], slot[1]) if slot else Entry(value)
    for value, slot in zip(values, slots)
    if not slot or slot[0] is not None
  ]
  # One of a model's several optimizers is for only some of its weights.
  names_weights = any(entry.slot_name for entry in entries)
  return optimizer_state.restore(
    optimizer, None if names_weights else model, entries
  )


def _load_keras3_loss_scaler(
  original: optimizer_patching.Original, self: Any, store: Any
) -> None:
  # Keras goes on to the inner optimizer, which has a store of its own.
  if not ours(self):
    original(self, store)
  elif optimizer_loss_scale.count_leading(values := _numbered(store, 5)) == 4:
    optimizer_loss_scale.restore(self, values[2:4])


def _give_keras2_a_store(saving_lib: Any) -> None:
  """Keras 2.13 to 2.15 leave out an optimizer that has the older hooks."""

  def save(self: Any, store: Any) -> None:
    _save_to_store(ours(self), store)
    if optimizer_loss_scale.variables(self):
      store[optimizer_loss_scale.KEY] = optimizer_loss_scale.values(self)

  def load(self: Any, store: Any) -> None:
    if (
      _load_from_store(ours(self), store) and optimizer_loss_scale.KEY in store
    ):
      optimizer_loss_scale.restore(
        self, np.array(store[optimizer_loss_scale.KEY])
      )

  def build(self: Any, variables: Sequence[Any]) -> None:
    ours(self)._create_all_weights(variables)

  def only_for_ours(method: Callable[..., None]) -> property:
    def bound(self: Any) -> Any:
      if not ours(self):
        raise AttributeError(method.__name__)
      return functools.partial(method, self)

    return property(bound)

  def load_state(
    original: optimizer_patching.Original, root: Any, *args: Any, **kwargs: Any
  ) -> Any:
    if _model.get() is None and isinstance(root, keras.Model):
      late_keras2.note_layer_names(root)
    return original(root, *args, **kwargs)

  scaler = keras_internals.module("mixed_precision.loss_scale_optimizer")
  methods = {
    "save_own_variables": save,
    "load_own_variables": load,
    "build": build,
  }
  setattr(WithStore, "build", build)  # noqa: B010
  for name, method in methods.items():
    setattr(scaler.LossScaleOptimizer, name, only_for_ours(method))
  optimizer_patching.wrap(saving_lib, "_load_state", load_state)
  optimizer_patching.wrap(
    saving_lib,
    "_is_keras_trackable",
    lambda original, x: (
      (isinstance(x, (WithStore, scaler.LossScaleOptimizer)) and bool(ours(x)))
      or original(x)
    ),
  )


class WithStore(optimizer_state.Resumable):
  """Saves and loads an optimizer's part of the file."""

  def save_own_variables(self, store: Any) -> None:
    _save_to_store(self, store)

  def load_own_variables(self, store: Any) -> None:
    _load_from_store(self, store)


def install() -> None:
  if not (KERAS_3 or late_keras2.IN_USE):
    return
  saving_lib = keras_internals.module("saving.saving_lib")
  optimizer_patching.wrap(saving_lib, "_save_state", _with_model)
  optimizer_patching.wrap(saving_lib, "_load_state", _with_model)
  if KERAS_3:
    optimizer_patching.wrap(
      keras.optimizers.LossScaleOptimizer,
      "load_own_variables",
      _load_keras3_loss_scaler,
    )
  else:
    _give_keras2_a_store(saving_lib)
