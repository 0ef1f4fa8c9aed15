"""Multi-head attention over padded sequences, in stock TensorFlow.

N sequences of F queries attend to S keys each, with H heads of size D. With
`widen`, half-precision inputs are attended to in float32.
"""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import layouts, tensors


def padded_attention(
  queries: tf.Tensor,
  keys: tf.Tensor,
  values: tf.Tensor,
  query_lengths: tf.Tensor,
  key_lengths: tf.Tensor,
  heads: int,
  scale: tf.Tensor | None,
  head_mask: tf.Tensor | None,
  widen: bool,
) -> tf.Tensor:
  """Computes `ops.attention.padded_attention`, given lengths `[N]`."""
  dtype = queries.dtype
  queries = zero_padding(_split_heads(queries, heads, widen), query_lengths)
  keys = zero_padding(_split_heads(keys, heads, widen), key_lengths)
  values = zero_padding(_split_heads(values, heads, widen), key_lengths)
  if scale is not None:
    queries *= tf.cast(scale, queries.dtype)
  probabilities = tf.nn.softmax(tf.einsum("nfhd,nshd->nhfs", queries, keys))
  context = tf.einsum("nhfs,nshd->nfhd", probabilities, values)
  if head_mask is not None:
    context *= tf.cast(head_mask, context.dtype)[:, None, :, None]
  return tf.cast(context, dtype)


def masked_attention(
  queries: tf.Tensor,
  keys: tf.Tensor,
  values: tf.Tensor,
  query_layout: layouts.Layout,
  key_layout: layouts.Layout,
  heads: int,
  widen: bool,
) -> tf.Tensor:
  """Returns dot-product attention, in which padding gets no weight.

  The queries, keys, values and result are rows of `H * D`, in their layouts.
  """
  contexts = []
  for group_queries, group_keys, group_values, key_mask in zip(
    query_layout.to_groups(queries),
    key_layout.to_groups(keys),
    key_layout.to_groups(values),
    key_layout.group_masks,
  ):
    context = _attend(
      _split_heads(group_queries, heads, widen),
      _split_heads(group_keys, heads, widen),
      _split_heads(group_values, heads, widen),
      key_mask,
    )
    context = tf.cast(context, queries.dtype)
    contexts.append(tf.reshape(context, tensors.shape_of(group_queries)))
  return query_layout.from_groups(contexts)


def zero_padding(sequences: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
  """Returns `[N, T, ...]` with zeros past each of the N lengths."""
  is_real = tf.sequence_mask(lengths, tensors.shape_of(sequences)[1])
  return tensors.zero_where_masked(sequences, is_real)


def _split_heads(sequences: tf.Tensor, heads: int, widen: bool) -> tf.Tensor:
  """Reshapes `[N, T, H * D]` to `[N, T, H, D]`."""
  count, tokens, features = tensors.shape_of(sequences)
  if widen:
    sequences = tensors.widen(sequences)
  return tf.reshape(sequences, [count, tokens, heads, features // heads])


def _attend(
  queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, key_mask: tf.Tensor
) -> tf.Tensor:
  """Returns the context `[N, F, H, D]`, from the keys that `[N, S]` allows."""
  swap_tokens_and_heads = [0, 2, 1, 3]
  queries = tf.transpose(queries, swap_tokens_and_heads)
  keys = tf.transpose(keys, swap_tokens_and_heads)
  values = tf.transpose(values, swap_tokens_and_heads)
  scores = tf.matmul(queries, keys, transpose_b=True)
  # This is half of the least float, so that its sum with a score is finite.
  penalty = tf.cast(~key_mask, scores.dtype) * (scores.dtype.min / 2)
  # TFLite cannot add axes by slicing where sizes are unknown.
  penalty = tf.expand_dims(tf.expand_dims(penalty, 1), 1)
  context = tf.matmul(tf.nn.softmax(scores + penalty), values)
  return tf.transpose(context, swap_tokens_and_heads)
