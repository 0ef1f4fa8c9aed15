"""Keeps a model's input from rounding ids to half precision.

A `Sequential` model with no `Input` takes its inputs in the dtype of its first
layer. float16 holds every integer only up to 2048, and bfloat16 up to 256.
"""

from __future__ import annotations

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals

_LARGEST_EXACT_ID = {tf.float16: 2**11, tf.bfloat16: 2**8}


def keep_exact(ids: TensorLike, count: int) -> None:
  """Widens a model's input to float32 if its dtype would round some ids.

  Args:
    ids: What a layer is called on. Only a symbolic tensor is checked.
    count: The number of ids.

  Raises:
    ValueError: If the dtype is too narrow, and cannot be changed.
  """
  if not isinstance(ids, keras_internals.KerasTensor):
    return
  dtype = tf.as_dtype(ids.dtype)
  largest = _LARGEST_EXACT_ID.get(dtype)
  if largest is None or count - 1 <= largest:
    return
  history = getattr(ids, "_keras_history", None)
  source = history[0] if history else None
  if KERAS_3 and isinstance(source, keras.layers.InputLayer):
    ids._dtype = source._dtype = "float32"
    return
  raise ValueError(
    f"The ids are {dtype.name}, which rounds those above {largest}, "
    f"but the table has {count} rows. Give them as integers: start the model "
    'with keras.Input(shape, dtype="int32").'
  )
