"""Keeps an optimizer's slots in 16 bits without making its steps larger.

A plain cast fails in three ways:

- A moving average changes so slowly that rounding to the nearest number undoes
  each change. So a small change is rounded up or down in proportion, by a
  dither that depends only on the step.
- A float16 momentum overflows, or stops decaying among the subnormal numbers.
  So at both ends of the range it is rounded towards zero.
- A mean of squares needs twice the range of the gradients. It is never
  negative, so float16's negative numbers are free to stand for those that it
  cannot hold. Their bits are a bfloat16's, less `_CODE_OFFSET`. Every other
  number in such a slot stands for itself.
"""

from __future__ import annotations

import tensorflow as tf

# How many of a float32's bits each dtype lacks.
_DROPPED_BITS = {tf.float16: 13, tf.bfloat16: 16}
# A change of more units in the last place than this is rounded to the nearest.
_SMALL_CHANGE = 16
_GOLDEN_SECTION = 25033  # 0.382, as a 16-bit fraction.

_FLOAT16_MAX = 65504.0
_FLOAT16_MIN_NORMAL = 2.0**-14
_FLOAT16_MIN_SUBNORMAL = 2.0**-24
# Below this, a float16 has fewer significant bits than a bfloat16.
_MIN_PLAIN_SQUARE = 2.0**-17
# The bfloat16 bits of 2**-64, so that tiny squares are stored close to zero.
_CODE_OFFSET = (127 - 64) << 7
_SIGN_BIT = 1 << 15


def dither(step: tf.Tensor) -> tf.Tensor:
  """Returns the 16-bit fraction that decides how a step's small changes round.

  The fractions of any run of steps are evenly spread.
  """
  return tf.cast(step, tf.int32) % 2**16 * _GOLDEN_SECTION % 2**16


def decode(stored: tf.Tensor, dtype: tf.DType, is_square: bool) -> tf.Tensor:
  """Returns the values that a slot stands for, in float32 or float64."""
  if not (is_square and stored.dtype == tf.float16):
    return tf.cast(stored, dtype)
  bits = tf.cast(tf.bitcast(stored, tf.int16), tf.int32)
  decoded = tf.bitcast((bits + _SIGN_BIT + _CODE_OFFSET) * 2**16, tf.float32)
  plain = tf.cast(stored, tf.float32)
  is_code = (bits < 0) & (bits > -_SIGN_BIT) & tf.math.is_finite(plain)
  return tf.cast(tf.where(is_code, decoded, plain), dtype)


def encode(
  value: tf.Tensor,
  previous: tf.Tensor,
  dtype: tf.DType,
  is_square: bool,
  fraction: tf.Tensor | None,
) -> tf.Tensor:
  """Returns what a slot of `dtype` should store.

  Args:
    value: The slot's next values.
    previous: Its last ones, from `decode`.
    dtype: The slot's.
    is_square: Whether it is a mean of squares.
    fraction: From `dither`. Only a slot of 16 bits needs it.
  """
  if dtype not in _DROPPED_BITS:
    return tf.cast(value, dtype)
  value, previous = tf.cast(value, tf.float32), tf.cast(previous, tf.float32)
  if dtype == tf.bfloat16:
    return tf.cast(_round(value, previous, dtype, fraction), dtype)
  if is_square:
    return _encode_float16_square(value, previous, fraction)
  return _encode_float16_momentum(value, previous, fraction)


def _round(
  value: tf.Tensor, previous: tf.Tensor, dtype: tf.DType, fraction: tf.Tensor
) -> tf.Tensor:
  """Rounds float32 values to the significant bits of `dtype`.

  Adding half a unit before truncating rounds to the nearest number. For a small
  change, `fraction` of a unit is added instead.
  """
  unit = 1 << _DROPPED_BITS[dtype]
  is_small_change = tf.abs(value - previous) < tf.abs(value) * (
    _SMALL_CHANGE * unit / 2**23
  )
  carry = tf.where(is_small_change, fraction // (2**16 // unit), unit // 2)
  bits = tf.bitwise.bitwise_and(tf.bitcast(value, tf.int32) + carry, -unit)
  return tf.where(tf.math.is_nan(value), value, tf.bitcast(bits, tf.float32))


def _encode_float16_momentum(
  value: tf.Tensor, previous: tf.Tensor, fraction: tf.Tensor
) -> tf.Tensor:
  """Rounds to float16, and towards zero at both ends of its range."""
  magnitude = tf.abs(value)
  subnormal = (
    tf.floor(magnitude / _FLOAT16_MIN_SUBNORMAL) * _FLOAT16_MIN_SUBNORMAL
  )
  normal = tf.abs(_round(value, previous, tf.float16, fraction))
  magnitude = tf.where(
    magnitude < _FLOAT16_MIN_NORMAL, subnormal, tf.minimum(normal, _FLOAT16_MAX)
  )
  rounded = tf.where(
    tf.math.is_finite(value), tf.sign(value) * magnitude, value
  )
  return tf.cast(rounded, tf.float16)


def _encode_float16_square(
  value: tf.Tensor, previous: tf.Tensor, fraction: tf.Tensor
) -> tf.Tensor:
  """Rounds to float16, or to a negative code where that lacks the range."""
  # Adding the least normal number gives a subnormal one its fixed spacing.
  lift = tf.where(value < _FLOAT16_MIN_NORMAL, _FLOAT16_MIN_NORMAL, 0.0)
  plain = _round(value + lift, previous + lift, tf.float16, fraction) - lift

  bfloat16_bits = tf.bitcast(
    _round(value, previous, tf.bfloat16, fraction), tf.int32
  )
  code = tf.maximum(bfloat16_bits // 2**16 - _CODE_OFFSET, 1) - _SIGN_BIT
  needs_code = (value > 0) & (
    (value < _MIN_PLAIN_SQUARE) | (value > _FLOAT16_MAX)
  )
  return tf.where(
    needs_code,
    tf.bitcast(tf.cast(code, tf.int16), tf.float16),
    tf.cast(plain, tf.float16),
  )
