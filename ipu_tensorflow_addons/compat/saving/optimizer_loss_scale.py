"""The state of a `LossScaleOptimizer`, which Keras's files often drop."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.compat.saving import (
  optimizer_patching,
  optimizer_state,
)

# What the state is called where Keras has no place for it.
KEY = "loss_scale"


def variables(optimizer: Any) -> list[Any]:
  """Returns a loss scaler's count of good steps and its scale, if they vary."""
  if not hasattr(optimizer, "inner_optimizer"):
    return []
  if KERAS_3:
    if not optimizer.built:
      optimizer.build([])
    return [optimizer.step_counter, optimizer.dynamic_scale]
  if not optimizer.dynamic:
    return []
  return [optimizer.dynamic_counter, optimizer._loss_scale.current_loss_scale]


def values(optimizer: Any) -> np.ndarray:
  return np.array(
    tf.keras.backend.batch_get_value(variables(optimizer)), np.float64
  )


def restore(optimizer: Any, saved: Sequence[Any]) -> None:
  if len(saved):
    arrays = list(map(np.array, saved))
    optimizer_state.assign(variables(optimizer), arrays)


def restore_leading(
  optimizer: Any, entries: Sequence[optimizer_state.Entry]
) -> Sequence[optimizer_state.Entry]:
  """Restores what Keras 3's loss scaler saved, and returns the rest."""
  if not hasattr(optimizer, "inner_optimizer"):
    return entries
  saved = [entry.value for entry in entries]
  count = count_leading(saved)
  restore(optimizer, saved[2:count])
  return entries[count:]


def count_leading(saved: Sequence[np.ndarray]) -> int:
  """Returns how many of these variables are those of Keras 3's loss scaler.

  It has a step and a rate, and once it is built a count and a scale too. The
  step of the optimizer inside it follows them.
  """
  kinds = "".join(x.dtype.kind if x.ndim == 0 else "-" for x in saved[:5])
  return 4 if kinds == "ififi" else 2 if kinds.startswith("ifi") else 0


def _scale_loss(
  original: optimizer_patching.Original, optimizer: Any, loss: Any
) -> Any:
  """Until it is built, Keras 3 uses the initial scale, not a checkpoint's."""
  waiting = optimizer._deferred_dependencies.get("dynamic_scale")
  if optimizer.built or not waiting or not optimizer_state.ours(optimizer):
    return original(optimizer, loss)
  with tf.init_scope():
    scale = waiting[-1].value_tensors()["VARIABLE_VALUE"]
  return loss * tf.cast(scale, loss.dtype)


def _set_weights(
  original: optimizer_patching.Original, optimizer: Any, weights: Any
) -> None:
  """Keras 3 lists the inner optimizer's variables, but does not set them."""
  inner = optimizer_state.ours(optimizer)
  if inner is None:
    original(optimizer, weights)
  elif not optimizer_state.reading_h5.get():
    original(optimizer, weights)
    inner.set_weights(weights[len(optimizer._variables) :])


def install() -> None:
  if KERAS_3:
    scaler = tf.keras.optimizers.LossScaleOptimizer
    optimizer_patching.wrap(scaler, "scale_loss", _scale_loss)
    optimizer_patching.wrap(scaler, "set_weights", _set_weights)
