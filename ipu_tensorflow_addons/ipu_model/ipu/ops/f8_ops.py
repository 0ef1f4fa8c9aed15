"""`ipu.f8_ops`, whose conversions pass through float16."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import f8, tensors
from ipu_tensorflow_addons.ops import f8_ops
from ipu_tensorflow_addons.ops.f8_ops import (
  Format,
  QuarterTensor,
  create_metadata,
)

__all__ = [
  "Format",
  "QuarterTensor",
  "convert_from_f8",
  "convert_to_f8",
  "create_metadata",
  "f8_matmul",
]


def convert_to_f8(
  values: Any, metadata: Any, name: str | None = None
) -> QuarterTensor:
  _, metadata = QuarterTensor(0, metadata)
  codes = f8.to_codes(tf.cast(values, tf.float16), metadata)
  return QuarterTensor(codes, tf.reshape(metadata, []))


def convert_from_f8(
  packed_input: Any, dtype: Any = tf.half, name: str | None = None
) -> tf.Tensor:
  values = f8.from_codes(*QuarterTensor(*packed_input))
  return tf.cast(tf.cast(values, tf.float16), dtype)


def f8_matmul(lhs: Any, rhs: Any, name: str = "f8_matmul") -> tf.Tensor:
  for operand in (lhs, rhs):
    shape = tf.TensorShape(operand.shape)
    if shape.rank not in (2, 3) or not shape.is_fully_defined():
      raise ValueError(
        f"f8_matmul takes static shapes of rank 2 or 3, not {shape}."
      )
  lhs, rhs = (
    f8.from_codes(*x) if f8_ops.is_packed(x) else tf.cast(x, tf.float32)
    for x in (lhs, rhs)
  )
  multiply = tensors.matmul if rhs.shape.rank == 2 else tf.matmul
  return tf.cast(multiply(lhs, rhs), tf.float16)
