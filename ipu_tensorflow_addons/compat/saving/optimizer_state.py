"""Gives an optimizer the state that one of Keras's files holds.

Keras restores an optimizer only if it already has the very variables that were
saved, in their order. A new optimizer has none, and freezing a layer changes
them. Here each saved slot is given to its weight, and made if need be.
"""

from __future__ import annotations

import contextvars
from typing import NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Optimizer, Variable
from ipu_tensorflow_addons.compat import KERAS_3, models
from ipu_tensorflow_addons.compat.saving import optimizer_slots

# While this is true, our optimizers ignore the weights that Keras gives them.
reading_h5 = contextvars.ContextVar("reading_h5", default=False)


class Entry(NamedTuple):
  """A saved variable. If it is a slot, it has a weight and a name."""

  value: np.ndarray
  weight: Variable = None
  slot_name: str | None = None


class Resumable:
  """An optimizer that will not train on from a state that it has lost."""

  _lost_state: str | None = None

  def _check_can_train(self) -> None:
    if self._lost_state:
      raise ValueError(self._lost_state)


def ours(optimizer: Optimizer) -> Optimizer:
  """Returns our optimizer, from inside any loss scaling, or else None."""
  inner = getattr(optimizer, "inner_optimizer", optimizer)
  return inner if isinstance(inner, Resumable) else None


def all_weights(model: Model) -> list[Variable]:
  """Returns a model's weights, in an order that freezing does not change."""
  if not isinstance(model, tf.keras.layers.Layer):
    return []
  if KERAS_3:
    return model.weights
  found = (
    weight
    for layer in models.layers_of(model)
    for weight in (*layer._trainable_weights, *layer._non_trainable_weights)
  )
  return list({id(weight): weight for weight in found}.values())


def _weights_if_thawed(model: Model) -> list[Variable]:
  """Guesses which weights would train if no layer were frozen."""
  if not all_weights(model):
    return []
  # A layer that is built frozen does not record which of them it would train.
  frozen = [
    weight
    for layer in models.layers_of(model)
    if not layer.trainable
    for weight in layer.weights
    if "moving_" not in weight.name
  ]
  thawed = set(map(id, (*model.trainable_weights, *frozen)))
  return [weight for weight in all_weights(model) if id(weight) in thawed]


def create_scalars(optimizer: Optimizer) -> None:
  """Makes the step and the hyperparameters, which Keras 2 puts off."""
  if not KERAS_3:
    _ = optimizer.iterations
    optimizer._create_hypers()


def slots_in_order(optimizer: Optimizer) -> list[optimizer_slots.Slot | None]:
  """Returns the `Slot` of each of `optimizer.weights`, or None for the rest."""
  slots = {id(s.variable): s for s in optimizer._slot_records().values()}
  return [slots.get(id(models.variable(v))) for v in optimizer.weights]


def restore(
  optimizer: Optimizer, model: Model, entries: Sequence[Entry]
) -> bool:
  """Restores entries that name their weights. Returns whether they fitted."""
  slots = [entry for entry in entries if entry.slot_name]
  others = [entry for entry in entries if not entry.slot_name]
  create_scalars(optimizer)
  has_stepped = bool(tf.keras.backend.get_value(optimizer.iterations))
  is_only_the_step = len(entries) == 1  # It was saved before it trained.
  if not is_only_the_step:
    _create_variables(optimizer, model, [entry.weight for entry in slots])

  records = optimizer._slot_records()
  keys = [(optimizer._weight_key(e.weight), e.slot_name) for e in slots]
  if not set(keys) <= set(records):
    return False
  targets, unsaved = _other_variables(optimizer), []
  if is_only_the_step:
    targets, unsaved = targets[:1], targets[1:]
  targets += [records[key].variable for key in keys]
  unsaved += [records[key].variable for key in set(records) - set(keys)]
  if not assign(targets, [entry.value for entry in (*others, *slots)]):
    return False
  if has_stepped:  # The state that is newer than the file starts again.
    assign(unsaved, [np.zeros(tuple(variable.shape)) for variable in unsaved])
  optimizer.__dict__["_lost_state"] = None
  return True


def restore_in_order(
  optimizer: Optimizer, model: Model, values: Sequence[np.ndarray]
) -> bool:
  """Restores values that name no weights. Returns whether they fitted."""
  if len(values) == 1:
    return restore(optimizer, model, [Entry(values[0])])
  _create_variables(optimizer, model, [])
  if assign(optimizer.weights, values):
    optimizer.__dict__["_lost_state"] = None
    return True

  # Perhaps every layer was trained, and some have been frozen since.
  first_slot = len(_other_variables(optimizer))
  weights = _weights_if_thawed(model)
  owners = [(w, name) for name in optimizer.get_slot_names() for w in weights]
  if first_slot + len(owners) != len(values):
    return False
  others = [Entry(value) for value in values[:first_slot]]
  slots = [
    Entry(value, weight, name)
    for value, (weight, name) in zip(values[first_slot:], owners)
  ]
  if any(slot.value.shape != tuple(slot.weight.shape) for slot in slots):
    return False
  return restore(optimizer, model, others + slots)


def refuse_to_train(optimizer: Optimizer) -> None:
  """Makes the optimizer's next step an error. The model can still predict."""
  optimizer.__dict__["_lost_state"] = lost_state_message(optimizer)


def lost_state_message(optimizer: Optimizer) -> str:
  """Returns the error for an optimizer whose saved state did not fit it."""
  return (
    f"{type(optimizer).__name__} cannot train on from the file that was "
    "loaded, because the state in it does not fit the optimizer and the "
    "model's weights. A `tf.train.Checkpoint` holds any state. To start "
    "afresh, compile the model with a new optimizer."
  )


def assign(variables: Sequence[Variable], values: Sequence[np.ndarray]) -> bool:
  """Assigns the values if every shape fits. Returns whether it did."""
  if [tuple(v.shape) for v in variables] != [np.shape(x) for x in values]:
    return False
  pairs = []
  for variable, value in zip(map(models.variable, variables), values):
    if value.dtype.kind == "V":  # HDF5 has no name for bfloat16.
      value = value.view(tf.bfloat16.as_numpy_dtype)
    pairs.append((variable, value.astype(variable.dtype.as_numpy_dtype)))
  tf.keras.backend.batch_set_value(pairs)
  return True


def _create_variables(
  optimizer: Optimizer, model: Model, extra: Sequence[Variable]
) -> None:
  """Makes the state for `extra` and for any model's trainable weights."""
  trainable = list(getattr(model, "trainable_variables", ()))
  wanted = {id(weight): weight for weight in (*trainable, *extra)}
  weights = list(wanted.values())
  if trainable and len(weights) > len(trainable):
    weights = [w for w in all_weights(model) if id(w) in wanted]
  if KERAS_3 and optimizer._trainable_variables:
    # Keras 3's own state cannot grow, so only the slots are added.
    optimizer._state.weights.update({optimizer._var_key(w): w for w in weights})
    optimizer._create_slots(list(map(models.variable, weights)))
  else:
    optimizer._create_all_weights(weights)


def _other_variables(optimizer: Optimizer) -> list[Variable]:
  """Returns an optimizer's variables that are not slots, the step first."""
  pairs = zip(optimizer.weights, slots_in_order(optimizer))
  return [variable for variable, slot in pairs if slot is None]
