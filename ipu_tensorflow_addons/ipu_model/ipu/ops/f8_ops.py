"""`ipu.f8_ops`: 8-bit floats, whose conversions pass through float16."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, TensorLike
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
  values: TensorLike, metadata: TensorLike, name: str | None = None
) -> QuarterTensor:
  """Rounds values to the format and scale that `metadata` gives."""
  _, metadata = QuarterTensor(0, metadata)  # This checks and converts it.
  codes = f8.to_codes(tf.cast(values, tf.float16), metadata)
  return QuarterTensor(codes, tf.reshape(metadata, []))


def convert_from_f8(
  packed_input: QuarterTensor,
  dtype: DTypeLike = tf.half,
  name: str | None = None,
) -> tf.Tensor:
  """Returns the values that 8-bit floats stand for."""
  values = f8.from_codes(*QuarterTensor(*packed_input))
  return tf.cast(tf.cast(values, tf.float16), dtype)


def f8_matmul(
  lhs: QuarterTensor | tf.Tensor,
  rhs: QuarterTensor | tf.Tensor,
  name: str = "f8_matmul",
) -> tf.Tensor:
  """Returns `lhs @ rhs` as float16. Either may hold 8-bit floats."""
  for operand in (lhs, rhs):
    shape = tf.TensorShape(operand.shape)
    if shape.rank not in (2, 3) or not shape.is_fully_defined():
      raise ValueError(
        f"f8_matmul takes static shapes of rank 2 or 3, not {shape}."
      )
  left, right = _as_float32(lhs), _as_float32(rhs)
  multiply = tensors.matmul if right.shape.rank == 2 else tf.matmul
  return tf.cast(multiply(left, right), tf.float16)


def _as_float32(operand: QuarterTensor | tf.Tensor) -> tf.Tensor:
  if f8_ops.is_packed(operand):
    return f8.from_codes(*operand)
  return tf.cast(operand, tf.float32)
