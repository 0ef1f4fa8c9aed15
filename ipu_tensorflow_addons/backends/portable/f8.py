"""8-bit floating point in stock TensorFlow.

`encode` and `decode` work at a scale of zero. They are given a format by
whether it is F143, which may be known only at run time.
"""

from __future__ import annotations

import math

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors

F143_BIT = 0x80
SCALES = 64

_NAN = _SIGN = 0x80
_LARGEST_MAGNITUDE = 0x7F
_FLOAT16_MANTISSA_BITS = 10


def power_of_two(exponent: tf.Tensor) -> tf.Tensor:
  """Returns an exact float32, which `tf.pow` does not promise."""
  return tf.bitcast(tf.bitwise.left_shift(exponent + 127, 23), tf.float32)


def read_metadata(metadata: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns whether the format is F143, and the scale."""
  byte = tf.cast(tf.reshape(metadata, []), tf.int32)
  return byte >= F143_BIT, (byte + SCALES // 2) % SCALES - SCALES // 2


def unscaled(values: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
  """Returns `values / 2**scale` as float32, within the range of float16."""
  values = tensors.widen(values)
  quotients = values * tf.cast(power_of_two(-scale), values.dtype)
  clipped = tf.clip_by_value(quotients, tf.float16.min, tf.float16.max)
  is_finite = tf.math.is_finite(values)
  return tf.cast(tf.where(is_finite, clipped, values), tf.float32)


def _layout(is_f143: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the bits of mantissa, and the exponent of the smallest normal."""
  return tf.where(is_f143, 3, 2), tf.where(is_f143, -7, -15)


def _rounded(
  magnitudes: tf.Tensor, bits: tf.Tensor, least_exponent: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns e and q such that q * 2**(e - bits) is nearest, ties to even."""
  exponents = tf.bitwise.right_shift(tf.bitcast(magnitudes, tf.int32), 23) - 127
  exponents = tf.maximum(exponents, least_exponent)
  return exponents, tf.round(magnitudes * power_of_two(bits - exponents))


def encode(values: tf.Tensor, is_f143: tf.Tensor) -> tf.Tensor:
  """Returns the codes of float32 values that are in float16's range."""
  finite = tf.math.is_finite(values)
  magnitudes = tf.where(finite, tf.abs(values), 0.0)
  # An IPU rounds to float16 first. XLA may drop a cast there and back.
  exponents, steps = _rounded(magnitudes, _FLOAT16_MANTISSA_BITS, -14)
  magnitudes = steps * power_of_two(exponents - _FLOAT16_MANTISSA_BITS)

  bits, least_exponent = _layout(is_f143)
  exponents, steps = _rounded(magnitudes, bits, least_exponent)
  codes = tf.bitwise.left_shift(exponents - least_exponent, bits)
  codes = tf.minimum(codes + tf.cast(steps, tf.int32), _LARGEST_MAGNITUDE)
  codes = tf.where((values < 0) & (codes > 0), codes + _SIGN, codes)
  return tf.cast(tf.where(finite, codes, _NAN), tf.uint8)


def decode(codes: tf.Tensor, is_f143: tf.Tensor) -> tf.Tensor:
  """Returns the values of codes, as float32."""
  codes = tf.cast(codes, tf.int32)
  bits, least_exponent = _layout(is_f143)
  magnitudes = tf.bitwise.bitwise_and(codes, _LARGEST_MAGNITUDE)
  binades = tf.maximum(tf.bitwise.right_shift(magnitudes, bits) - 1, 0)
  steps = tf.cast(magnitudes - tf.bitwise.left_shift(binades, bits), tf.float32)
  values = steps * power_of_two(binades + least_exponent - bits)
  values = tf.where(codes > _SIGN, -values, values)
  return tf.where(tf.equal(codes, _NAN), math.nan, values)


def to_codes(values: tf.Tensor, metadata: tf.Tensor) -> tf.Tensor:
  """Returns the codes of any values, in the metadata's format and scale."""
  is_f143, scale = read_metadata(metadata)
  return encode(unscaled(values, scale), is_f143)


def from_codes(codes: tf.Tensor, metadata: tf.Tensor) -> tf.Tensor:
  """Returns the float32 values of codes, in the metadata's format and scale."""
  is_f143, scale = read_metadata(metadata)
  return decode(codes, is_f143) * power_of_two(scale)
