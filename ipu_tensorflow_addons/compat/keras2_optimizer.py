"""The little that Keras 2's optimizer lacks."""

from __future__ import annotations

import functools
from typing import Any, Callable

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import late_keras2

# Keras 2.11 moved these classes.
stock = getattr(keras.optimizers, "legacy", keras.optimizers)


class Optimizer(stock.Optimizer):  # type: ignore[name-defined]
  """Keras 2's optimizer, with slots of any dtype."""

  def add_slot(
    self,
    var: tf.Variable,
    slot_name: str,
    initializer: Any = "zeros",
    shape: Any = None,
    dtype: Any = None,
  ) -> tf.Variable:
    def with_dtype(
      create: Callable[..., tf.Variable], **kwargs: Any
    ) -> tf.Variable:
      initial = kwargs["initial_value"]
      if callable(initial):
        initial = functools.partial(initial, dtype=dtype)
      else:
        initial = tf.cast(initial, dtype)
      return create(**{**kwargs, "initial_value": initial, "dtype": dtype})

    with tf.variable_creator_scope(with_dtype):
      return super().add_slot(var, slot_name, initializer, shape)

  def _variable_name(self, var: tf.Variable) -> str:
    return var.name


if late_keras2.IN_USE:
  late_keras2.save_in_keras_files(Optimizer)
