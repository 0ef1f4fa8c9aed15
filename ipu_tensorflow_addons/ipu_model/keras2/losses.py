"""Gives a float16 model a float16 loss on Keras 3, as Keras 2 does.

This holds under the policy "float16", which programs for IPUs use. Under
"mixed_float16" a loss stays float32, as programs for Keras 3 expect.
"""

from __future__ import annotations

import copy
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import KERAS_3, patching


def _is_float16(predictions: Nest) -> bool:
  return keras.config.dtype_policy().variable_dtype == "float16" and all(
    getattr(y, "dtype", None) == tf.float16
    for y in tf.nest.flatten(predictions)
  )


def _halved(value: Any) -> tf.Tensor:
  value = tf.convert_to_tensor(value)
  return tf.cast(value, tf.float16) if value.dtype.is_floating else value


@patching.wraps("keras.losses.Loss.__call__", when=KERAS_3)
def keep_a_loss_in_float16(
  call: patching.Function,
  loss: keras.Loss,
  y_true: Nest,
  y_pred: Nest,
  sample_weight: Nest = None,
) -> tf.Tensor:
  """Keras 2 gives a loss float16 predictions as they are, and its result so."""
  if not _is_float16(y_pred):
    return call(loss, y_true, y_pred, sample_weight)
  compute = loss.call
  module = getattr(getattr(loss, "fn", compute), "__module__", None) or ""
  if not module.startswith("keras."):  # Keras's own are more exact in float32.
    labels = tf.nest.map_structure(_halved, y_true)
    loss = copy.copy(loss)
    loss.call = lambda *_: tf.cast(compute(labels, y_pred), loss.dtype)
  return _halved(call(loss, y_true, y_pred, sample_weight))


@patching.wraps("keras.Model.compute_loss", when=KERAS_3)
def keep_the_total_loss_in_float16(
  compute_loss: patching.Function,
  model: Model,
  x: Nest = None,
  y: Nest = None,
  y_pred: Nest = None,
  *args: Any,
  **kwargs: Any,
) -> tf.Tensor:
  """Programs multiply a float16 model's loss by a float16 factor."""
  total = compute_loss(model, x, y, y_pred, *args, **kwargs)
  return _halved(total) if _is_float16(y_pred) else total
