"""Embedding lookup in stock TensorFlow."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors


def embedding_lookup(table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
  """Returns the table's row for each id, and zeros for an id outside it."""
  is_in_table = (ids >= 0) & (ids < tensors.shape_of(table)[0])
  # The reshape makes the gradient dense, as Poplar's is.
  dense = tf.reshape(tensors.widen(table), table.shape)
  rows = tf.cast(tf.gather(dense, tf.where(is_in_table, ids, 0)), table.dtype)
  return tensors.zero_where_masked(rows, is_in_table)
