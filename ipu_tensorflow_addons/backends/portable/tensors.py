"""What the kernels share about shapes and precision."""

from __future__ import annotations

import math
from typing import Union

import tensorflow as tf

Size = Union[int, tf.Tensor]


def shape_of(tensor: tf.Tensor) -> list[Size]:
  """Returns each size as an int where it is known, and else as a tensor."""
  return [
    tf.shape(tensor)[axis] if size is None else size
    for axis, size in enumerate(tensor.shape.as_list())
  ]


def wide_dtype(dtype: tf.DType) -> tf.DType:
  """Returns the dtype in which to compute with `dtype`: at least float32."""
  return tf.float64 if dtype == tf.float64 else tf.float32


def widen(tensor: tf.Tensor) -> tf.Tensor:
  """Casts a tensor to its `wide_dtype`."""
  return tf.cast(tensor, wide_dtype(tensor.dtype))


def expand_to_rank_of(mask: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
  """Appends axes of size 1 to a mask of the leading axes of `like`."""
  # Older TFLite cannot add an axis to booleans by indexing.
  for _ in range(like.shape.rank - mask.shape.rank):
    mask = tf.expand_dims(mask, -1)
  return mask


def broadcast_mask(mask: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
  """Gives a mask of the leading axes of `like` the shape of that tensor."""
  return tf.broadcast_to(expand_to_rank_of(mask, like), shape_of(like))


def zero_where_masked(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
  """Replaces values with zeros where a mask of their leading axes is false.

  Multiplying by the mask would let NaN through, to outputs and gradients alike.
  """
  return tf.where(
    expand_to_rank_of(mask, values), values, tf.zeros([], values.dtype)
  )


def matmul(
  inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None = None
) -> tf.Tensor:
  """Returns `inputs @ kernel + bias` for `[..., K]` and `[K, N]`, widened."""
  *leading, features = shape_of(inputs)
  rows = tf.reshape(widen(inputs), [math.prod(leading), features])
  product = tf.matmul(rows, widen(kernel))
  shape = [*leading, shape_of(kernel)[-1]]
  if bias is None:
    return tf.reshape(product, shape)
  if rows.shape.is_fully_defined():  # TensorFlow fuses this with the product.
    return tf.reshape(tf.nn.bias_add(product, widen(bias)), shape)
  # A fused product would keep memory for each shape that it met.
  return tf.reshape(product, shape) + widen(bias)
