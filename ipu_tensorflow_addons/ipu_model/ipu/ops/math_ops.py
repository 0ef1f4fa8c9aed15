"""`ipu.math_ops`: products and sums."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.backends.portable import tensors
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ops import linear


def serialized_matmul(
  a: TensorLike,
  b: TensorLike,
  serialization_factor: int,
  serialization_dimension: str,
  transpose_a: bool = False,
  transpose_b: bool = False,
  name: str | None = None,
) -> tf.Tensor:
  """Returns `a @ b`. Serializing changes no value, so it is only checked."""
  a = tf.convert_to_tensor(a)
  b = tf.convert_to_tensor(b, a.dtype)
  if min(a.shape.rank, b.shape.rank) < 2:
    raise ValueError(
      f"`a` and `b` need a rank of 2 or more, but are {a.shape} and {b.shape}."
    )
  a = tf.linalg.matrix_transpose(a) if transpose_a else a
  b = tf.linalg.matrix_transpose(b) if transpose_b else b
  linear.check_matmul_factor(
    serialization_factor, serialization_dimension, a, b
  )
  multiply = tensors.matmul if b.shape.rank == 2 else tf.matmul
  return tf.cast(multiply(tensors.widen(a), tensors.widen(b)), a.dtype)


def segment_sum(
  data: TensorLike,
  segment_ids: TensorLike,
  num_segments: int,
  name: str | None = None,
) -> tf.Tensor:
  """Returns `[num_segments, ...]`: the sum of the rows that have each id."""
  data = tf.convert_to_tensor(data)
  ids: tf.Tensor = (
    segment_ids if tf.is_tensor(segment_ids) else tf.cast(segment_ids, tf.int32)
  )
  for role, shape in (("data", data.shape), ("segment_ids", ids.shape)):
    if not shape.is_fully_defined():
      raise ValueError(
        f"Shape of {role} must be fully defined, but is {shape}."
      )
  if data.shape.rank < 1:
    raise ValueError("Shape of data must have rank at least 1.")
  if ids.shape.rank != 1:
    raise ValueError(f"Shape of segment_ids must have rank 1, not {ids.shape}.")
  if num_segments < 1:
    raise ValueError(
      f"num_segments must be greater than 0, not {num_segments}."
    )
  if ids.shape[0] != data.shape[0]:
    raise ValueError(
      f"segment_ids, of shape {ids.shape}, must have same length as axis 0 of "
      f"data, of shape {data.shape}."
    )
  data = _guards.check_input(data, "segment_sum", _guards.NUMBERS)
  ids = _guards.check_input(ids, "The ids of segment_sum", [tf.int32])
  return tf.math.unsorted_segment_sum(data, ids, num_segments, name)
