"""Converts ids, labels and lengths to the int32 that the kernels take."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike

# The largest int32 that float32 holds too.
_LARGEST = 2**31 - 128


def to_int32(values: TensorLike) -> tf.Tensor:
  """Casts numbers of any dtype, so that those out of range stay out of range.

  A plain cast would wrap 2**32 + 3 around to 3. Here a value that is too large
  stays large, a negative one stays negative, and NaN becomes -1.
  """
  values = tf.convert_to_tensor(values)
  if values.dtype == tf.int32:
    return values
  if values.dtype.is_floating:
    if values.dtype.size < 4:
      values = tf.cast(values, tf.float32)
    values = tf.where(values > -1, values, tf.constant(-1, values.dtype))
  elif values.dtype.size < 4:
    return tf.cast(values, tf.int32)
  elif values.dtype.is_unsigned:
    values = tf.cast(values, tf.float64 if values.dtype.size > 4 else tf.int64)
  return tf.cast(tf.maximum(tf.minimum(values, _LARGEST), -1), tf.int32)
