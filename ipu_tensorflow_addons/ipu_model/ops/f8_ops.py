"""`ipu.f8_ops`, whose conversions pass through float16."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model import system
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
  with system.tracing_with(on_ipu=False):
    return f8_ops.convert_to_f8(tf.cast(values, tf.float16), metadata, name)


def convert_from_f8(
  packed_input: Any, dtype: Any = tf.half, name: str | None = None
) -> tf.Tensor:
  with system.tracing_with(on_ipu=False):
    return tf.cast(
      f8_ops.convert_from_f8(packed_input, tf.float16, name), dtype
    )


def f8_matmul(lhs: Any, rhs: Any, name: str = "f8_matmul") -> tf.Tensor:
  for operand in (lhs, rhs):
    shape = tf.TensorShape(operand.shape)
    if shape.rank not in (2, 3) or not shape.is_fully_defined():
      raise ValueError(
        f"f8_matmul takes static shapes of rank 2 or 3, not {shape}."
      )
  with system.tracing_with(on_ipu=False):
    return f8_ops.f8_matmul(lhs, rhs, name)
