"""Serialized products and lookups on Poplar."""

from __future__ import annotations

import tensorflow as tf


def serialized_matmul(
  inputs: tf.Tensor, kernel: tf.Tensor, factor: int, dimension: str
) -> tf.Tensor:
  """Multiplies in `factor` pieces. `dimension` is Poplar's name for the cut."""
  from tensorflow.python.ipu.ops import math_ops

  return math_ops.serialized_matmul(inputs, kernel, factor, dimension)


def embedding_lookup(
  table: tf.Tensor, ids: tf.Tensor, factor: int, ids_are_sorted: bool
) -> tf.Tensor:
  """Looks up ids, which must be inside the table, in `factor` pieces."""
  from tensorflow.python.ipu.ops import embedding_ops

  return embedding_ops.embedding_lookup(
    table,
    ids=ids,
    serialization_factor=factor,
    indices_are_sorted=ids_are_sorted,
  )
