"""Dropout in stock TensorFlow."""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors

_RANDOM_BITS = 24


def _shift_right(bits: tf.Tensor, places: int) -> tf.Tensor:
  """Shifts int32 as if it were uint32, for which TensorFlow 2.6 has few ops."""
  shifted = tf.bitwise.right_shift(bits, places)
  return tf.bitwise.bitwise_and(shifted, (1 << (32 - places)) - 1)


def _scramble(bits: tf.Tensor) -> tf.Tensor:
  """Returns a one-to-one hash of int32, which is Wellons's lowbias32."""
  for places, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B - 2**32)):
    bits = tf.bitwise.bitwise_xor(bits, _shift_right(bits, places)) * multiplier
  return tf.bitwise.bitwise_xor(bits, _shift_right(bits, 16))


def _keep_mask(
  shape: Sequence[tensors.Size], rate: tf.Tensor, seed: tf.Tensor
) -> tf.Tensor:
  """Returns a mask that is false with probability `rate`.

  TensorFlow's stateless generators give other bits under XLA. So the bits are a
  hash of the seed and of each element's position, which is the same everywhere.
  """
  first_key = _scramble(seed[0] + 1)
  second_key = _scramble(seed[1] + first_key)
  sizes = tf.cast(shape, tf.int32)
  positions = tf.range(tf.reduce_prod(sizes))
  bits = _scramble(_scramble(positions + first_key) + second_key)
  draws = tf.reshape(_shift_right(bits, 32 - _RANDOM_BITS), sizes)
  return draws >= tf.cast(rate * 2**_RANDOM_BITS, tf.int32)


def dropout(
  inputs: tf.Tensor,
  rate: float | tf.Tensor,
  noise_shape: Sequence[tensors.Size] | None,
  seed: tf.Tensor | None,
) -> tf.Tensor:
  """Computes `ops.dropout.dropout`. With no seed, TensorFlow draws one."""
  if seed is None:
    seed = tf.random.uniform([2], maxval=tf.int32.max, dtype=tf.int32)
  rate = tf.cast(rate, tensors.wide_dtype(inputs.dtype))
  keep = _keep_mask(noise_shape or tf.shape(inputs), rate, seed)
  scaled = tf.cast(tensors.widen(inputs) / (1 - rate), inputs.dtype)
  return tf.where(keep, scaled, tf.zeros([], inputs.dtype))
