"""`ipu.embedding_ops`: lookups in a table on the IPU, or on the host."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.backends.portable import embedding, tensors
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.ipu.ops._host_embeddings import (
  HostEmbedding,
  HostEmbeddingOptimizerSpec,
  HostEmbeddingSGDGAOptimizerSpec,
  create_host_embedding,
)

__all__ = [
  "HostEmbedding",
  "HostEmbeddingOptimizerSpec",
  "HostEmbeddingSGDGAOptimizerSpec",
  "create_host_embedding",
  "embedding_lookup",
]


def embedding_lookup(
  params: TensorLike,
  ids: TensorLike,
  serialization_factor: int = 1,
  indices_are_sorted: bool = False,
  name: str | None = None,
) -> tf.Tensor:
  """Returns the rows `ids` of `params`, as `ids.shape + params.shape[1:]`."""
  table = _guards.check_input(params, "embedding_lookup", _guards.NUMBERS)
  ids = _guards.check_input(ids, "The ids of embedding_lookup", [tf.int32])
  length = table.shape.as_list()[0]
  if serialization_factor < 1 or length % serialization_factor:
    raise ValueError(
      f"The serialization_factor ({serialization_factor}) must divide the size "
      f"of the 0th dimension of params ({length}), and be at least 1."
    )
  matrix = tf.reshape(table, [length, -1])
  rows = embedding.embedding_lookup(matrix, ids)
  return tf.reshape(rows, [*tensors.shape_of(ids), *table.shape[1:]])
