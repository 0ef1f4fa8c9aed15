"""8-bit floating point on Poplar, whose conversions go through float16."""

from __future__ import annotations

from typing import Iterable

import tensorflow as tf


def to_codes(values: tf.Tensor, metadata: tf.Tensor) -> tf.Tensor:
  """Returns the uint8 codes of float16 values."""
  from tensorflow.python.ipu.ops import f8_ops

  return f8_ops.convert_to_f8(values, metadata).data


def from_codes(codes: tf.Tensor, metadata: tf.Tensor) -> tf.Tensor:
  """Returns the float16 values of uint8 codes."""
  from tensorflow.python.ipu.ops import f8_ops

  return f8_ops.convert_from_f8(f8_ops.QuarterTensor(codes, metadata))


def matmul(lhs: Iterable[tf.Tensor], rhs: Iterable[tf.Tensor]) -> tf.Tensor:
  """Multiplies `[..., K]` by `[K, N]`, each a pair of codes and metadata."""
  from tensorflow.python.ipu.ops import f8_ops

  lhs_codes, lhs_metadata = lhs
  rhs_codes, rhs_metadata = rhs
  *leading, features = lhs_codes.shape.as_list()
  rows = f8_ops.QuarterTensor(
    tf.reshape(lhs_codes, [-1, features]), tf.reshape(lhs_metadata, [])
  )
  product = f8_ops.f8_matmul(
    rows, f8_ops.QuarterTensor(rhs_codes, rhs_metadata)
  )
  return tf.reshape(product, [*leading, int(rhs_codes.shape[1])])
