"""8-bit floating point in stock TensorFlow.

`ops.f8_ops` describes the codes and their metadata. `encode` and `decode` work
at a scale of zero. They are told the format by a tensor, `is_f143`, because it
may be known only at run time.
"""

from __future__ import annotations

import math

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors

# A metadata byte has this bit for F143, and the scale modulo `SCALES`.
F143_BIT = 0x80
SCALES = 64

_SIGN = 0x80
_NAN = _SIGN  # The code that would be negative zero.
_LARGEST_MAGNITUDE = 0x7F
_FLOAT16_MANTISSA_BITS = 10
_FLOAT16_MIN_EXPONENT = -14


def power_of_two(exponent: tf.Tensor) -> tf.Tensor:
  """Returns `2**exponent` exactly, as float32. `tf.pow` does not promise it."""
  return tf.bitcast(tf.bitwise.left_shift(exponent + 127, 23), tf.float32)


def read_metadata(metadata: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns whether the format is F143, and the scale."""
  byte = tf.cast(tf.reshape(metadata, []), tf.int32)
  return byte >= F143_BIT, (byte + SCALES // 2) % SCALES - SCALES // 2


def split_metadata(metadata: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the metadata of the same format at a scale of 0, and the scale."""
  is_f143, scale = read_metadata(metadata)
  return tf.cast(tf.where(is_f143, F143_BIT, 0), tf.uint8), scale


def unscaled(values: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
  """Returns `values / 2**scale` as float32, within the range of float16."""
  values = tensors.widen(values)
  quotients = values * tf.cast(power_of_two(-scale), values.dtype)
  clipped = tf.clip_by_value(quotients, tf.float16.min, tf.float16.max)
  is_finite = tf.math.is_finite(values)
  return tf.cast(tf.where(is_finite, clipped, values), tf.float32)


def _format_parameters(is_f143: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the bits of mantissa, and the exponent of the smallest normal."""
  return tf.where(is_f143, 3, 2), tf.where(is_f143, -7, -15)


def _rounded(
  magnitudes: tf.Tensor, mantissa_bits: tf.Tensor, min_exponent: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
  """Rounds to a format, with ties to even.

  Returns:
    The exponents e and significands q of `q * 2**(e - mantissa_bits)`.
  """
  exponents = tf.bitwise.right_shift(tf.bitcast(magnitudes, tf.int32), 23) - 127
  exponents = tf.maximum(exponents, min_exponent)
  return exponents, tf.round(
    magnitudes * power_of_two(mantissa_bits - exponents)
  )


def encode(values: tf.Tensor, is_f143: tf.Tensor) -> tf.Tensor:
  """Returns the codes of float32 values that are in float16's range."""
  is_finite = tf.math.is_finite(values)
  magnitudes = tf.where(is_finite, tf.abs(values), 0.0)
  # An IPU rounds to float16 first. XLA may drop a cast there and back.
  exponents, significands = _rounded(
    magnitudes, _FLOAT16_MANTISSA_BITS, _FLOAT16_MIN_EXPONENT
  )
  magnitudes = significands * power_of_two(exponents - _FLOAT16_MANTISSA_BITS)

  mantissa_bits, min_exponent = _format_parameters(is_f143)
  exponents, significands = _rounded(magnitudes, mantissa_bits, min_exponent)
  codes = tf.bitwise.left_shift(exponents - min_exponent, mantissa_bits)
  codes = tf.minimum(
    codes + tf.cast(significands, tf.int32), _LARGEST_MAGNITUDE
  )
  codes = tf.where((values < 0) & (codes > 0), codes + _SIGN, codes)
  return tf.cast(tf.where(is_finite, codes, _NAN), tf.uint8)


def decode(codes: tf.Tensor, is_f143: tf.Tensor) -> tf.Tensor:
  """Returns the values of codes, as float32."""
  codes = tf.cast(codes, tf.int32)
  mantissa_bits, min_exponent = _format_parameters(is_f143)
  magnitudes = tf.bitwise.bitwise_and(codes, _LARGEST_MAGNITUDE)
  binades = tf.maximum(tf.bitwise.right_shift(magnitudes, mantissa_bits) - 1, 0)
  significands = tf.cast(
    magnitudes - tf.bitwise.left_shift(binades, mantissa_bits), tf.float32
  )
  values = significands * power_of_two(binades + min_exponent - mantissa_bits)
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


def matmul(lhs: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
  """Multiplies float32 values, and rounds to float16 as an IPU's product is."""
  multiply = tensors.matmul if rhs.shape.rank == 2 else tf.matmul
  return tf.cast(multiply(lhs, rhs), tf.float16)
