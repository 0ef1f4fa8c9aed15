"""Keeps a model's input from rounding ids to half precision.

A `Sequential` model with no `Input` takes its inputs in the dtype of its first
layer. float16 holds every integer only up to 2048, and bfloat16 up to 256.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals

_LAST_EXACT = {tf.float16: 2**11, tf.bfloat16: 2**8}


def keep_exact(ids: Any, count: int) -> None:
  """Makes a symbolic input hold all ids below `count`, or else refuses it."""
  if not isinstance(ids, keras_internals.KerasTensor):
    return
  dtype = tf.as_dtype(ids.dtype)
  if count - 1 <= _LAST_EXACT.get(dtype, count):
    return
  history = getattr(ids, "_keras_history", None)
  if KERAS_3 and history and isinstance(history[0], keras.layers.InputLayer):
    ids._dtype = history[0]._dtype = "float32"
    return
  raise ValueError(
    f"The ids are {dtype.name}, which rounds those above {_LAST_EXACT[dtype]}, "
    f"but the table has {count} rows. Give them as integers: start the model "
    'with keras.Input(shape, dtype="int32").'
  )
