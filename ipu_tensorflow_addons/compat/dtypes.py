"""Gives a layer a dtype where TensorFlow 1's behaviour would leave it none."""

from __future__ import annotations

from tensorflow import keras


def default_to_floatx(layer: keras.layers.Layer) -> None:
  """Sets Keras's default dtype on a layer that has none yet.

  After `disable_v2_behavior()`, Keras 2 gives such a layer the dtype of its
  first input. That is wrong for ids and 8-bit codes, and too late for `build`.
  """
  if layer.dtype is None:
    layer._set_dtype_policy(keras.backend.floatx())
