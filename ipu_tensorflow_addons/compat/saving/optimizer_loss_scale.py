"""Keeps the state of a `LossScaleOptimizer`, which Keras's files often drop.

That state is a count of the steps since the scale last changed, and the scale.
"""

from __future__ import annotations

from typing import Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Optimizer, Variable
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.saving import optimizer_state

# What the state is called where Keras has no place for it.
KEY = "loss_scale"


def variables(optimizer: Optimizer) -> list[Variable]:
  """Returns the count and the scale, or nothing if no scale varies."""
  if not hasattr(optimizer, "inner_optimizer"):
    return []
  if KERAS_3:
    if not optimizer.built:
      optimizer.build([])
    return [optimizer.step_counter, optimizer.dynamic_scale]
  if not optimizer.dynamic:
    return []
  return [optimizer.dynamic_counter, optimizer._loss_scale.current_loss_scale]


def values(optimizer: Optimizer) -> np.ndarray:
  """Returns the values of `variables`, as one array."""
  return np.array(
    tf.keras.backend.batch_get_value(variables(optimizer)), np.float64
  )


def restore(
  optimizer: Optimizer, saved: Sequence[np.ndarray] | np.ndarray
) -> None:
  """Assigns the count and the scale, if any were saved."""
  if len(saved):
    optimizer_state.assign(variables(optimizer), list(map(np.array, saved)))


def restore_leading(
  optimizer: Optimizer, entries: Sequence[optimizer_state.Entry]
) -> Sequence[optimizer_state.Entry]:
  """Restores the entries of Keras 3's loss scaler, and returns the others."""
  if not hasattr(optimizer, "inner_optimizer"):
    return entries
  saved = [entry.value for entry in entries]
  count = count_leading(saved)
  restore(optimizer, saved[2:count])
  return entries[count:]


def count_leading(saved: Sequence[np.ndarray]) -> int:
  """Returns how many of these variables are those of Keras 3's loss scaler.

  It has a step and a learning rate, and once it is built a count and a scale
  too. The step of the optimizer inside it follows them. They have no names, so
  they are known by being scalar integers (`i`) and floats (`f`) in turn.
  """
  kinds = "".join(x.dtype.kind if x.ndim == 0 else "-" for x in saved[:5])
  if kinds == "ififi":
    return 4
  if kinds.startswith("ifi"):
    return 2
  return 0


@patching.wraps("keras.optimizers.LossScaleOptimizer.scale_loss", when=KERAS_3)
def scale_by_restored_scale(
  scale_loss: patching.Function, optimizer: Optimizer, loss: tf.Tensor
) -> tf.Tensor:
  """An unbuilt loss scaler uses its initial scale, and not a checkpoint's."""
  waiting = optimizer._deferred_dependencies.get("dynamic_scale")
  if optimizer.built or not waiting or not optimizer_state.ours(optimizer):
    return scale_loss(optimizer, loss)
  with tf.init_scope():
    scale = waiting[-1].value_tensors()["VARIABLE_VALUE"]
  return loss * tf.cast(scale, loss.dtype)


@patching.wraps("keras.optimizers.LossScaleOptimizer.set_weights", when=KERAS_3)
def set_inner_weights(
  set_weights: patching.Function,
  optimizer: Optimizer,
  weights: Sequence[np.ndarray],
) -> None:
  """The loss scaler lists our optimizer's variables, but does not set them."""
  inner = optimizer_state.ours(optimizer)
  if inner is None:
    set_weights(optimizer, weights)
  elif not optimizer_state.reading_h5.get():
    set_weights(optimizer, weights)
    inner.set_weights(weights[len(optimizer._variables) :])
