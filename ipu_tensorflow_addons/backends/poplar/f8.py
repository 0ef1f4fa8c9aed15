"""8-bit floating point on Poplar. The conversions are at a scale of zero."""

from __future__ import annotations

from typing import Iterable

import tensorflow as tf


def _unscaled(is_f143: tf.Tensor) -> tf.Tensor:
  return tf.cast(tf.where(is_f143, 0x80, 0), tf.uint8)


def encode(values: tf.Tensor, is_f143: tf.Tensor) -> tf.Tensor:
  from tensorflow.python.ipu.ops import f8_ops

  return f8_ops.convert_to_f8(values, _unscaled(is_f143)).data


def decode(codes: tf.Tensor, is_f143: tf.Tensor) -> tf.Tensor:
  from tensorflow.python.ipu.ops import f8_ops

  packed = f8_ops.QuarterTensor(codes, _unscaled(is_f143))
  return f8_ops.convert_from_f8(packed, dtype=tf.float32)


def matmul(lhs: Iterable[tf.Tensor], rhs: Iterable[tf.Tensor]) -> tf.Tensor:
  from tensorflow.python.ipu.ops import f8_ops

  return f8_ops.f8_matmul(
    f8_ops.QuarterTensor(*lhs), f8_ops.QuarterTensor(*rhs)
  )
