"""8-bit floating point on Poplar, whose conversions go through float16."""

from __future__ import annotations

from typing import Iterable

import tensorflow as tf


def to_codes(values: tf.Tensor, metadata: tf.Tensor) -> tf.Tensor:
  from tensorflow.python.ipu.ops import f8_ops

  return f8_ops.convert_to_f8(values, metadata).data


def from_codes(codes: tf.Tensor, metadata: tf.Tensor) -> tf.Tensor:
  from tensorflow.python.ipu.ops import f8_ops

  return f8_ops.convert_from_f8(f8_ops.QuarterTensor(codes, metadata))


def matmul(lhs: Iterable[tf.Tensor], rhs: Iterable[tf.Tensor]) -> tf.Tensor:
  from tensorflow.python.ipu.ops import f8_ops

  return f8_ops.f8_matmul(
    f8_ops.QuarterTensor(*lhs), f8_ops.QuarterTensor(*rhs)
  )
