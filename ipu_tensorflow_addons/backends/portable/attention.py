"""Attention over padded sequences, in stock TensorFlow.

The kernels compute in the dtype of their inputs.
"""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors


def _zero_padding(heads: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
  valid = tf.sequence_mask(lengths, tensors.shape_of(heads)[1])
  return tensors.zero_where_masked(heads, valid)


def padded_attention(
  queries: tf.Tensor,
  keys: tf.Tensor,
  values: tf.Tensor,
  query_lengths: tf.Tensor,
  key_lengths: tf.Tensor,
  scale: tf.Tensor | None,
  head_mask: tf.Tensor | None,
) -> tf.Tensor:
  queries = _zero_padding(queries, query_lengths)
  keys = _zero_padding(keys, key_lengths)
  values = _zero_padding(values, key_lengths)
  if scale is not None:
    queries *= tf.cast(scale, queries.dtype)
  probabilities = tf.nn.softmax(tf.einsum("nfhd,nshd->nhfs", queries, keys))
  context = tf.einsum("nhfs,nshd->nfhd", probabilities, values)
  if head_mask is not None:
    context *= tf.cast(head_mask, context.dtype)[:, None, :, None]
  return context


def masked_attention(
  queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, key_mask: tf.Tensor
) -> tf.Tensor:
  queries, keys, values = (
    tf.transpose(x, [0, 2, 1, 3]) for x in (queries, keys, values)
  )
  scores = tf.matmul(queries, keys, transpose_b=True)
  # Half of the least float, so that the sum is finite.
  penalty = tf.cast(~key_mask, scores.dtype) * (scores.dtype.min / 2)
  # TFLite cannot add axes by slicing where sizes are unknown.
  shares = tf.nn.softmax(scores + tf.expand_dims(tf.expand_dims(penalty, 1), 1))
  return tf.transpose(tf.matmul(shares, values), [0, 2, 1, 3])
