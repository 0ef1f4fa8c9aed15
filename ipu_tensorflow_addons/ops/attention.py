"""Attention over padded sequences."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.portable import attention as portable
from ipu_tensorflow_addons.backends.portable import tensors
from ipu_tensorflow_addons.ops import indices, packing


def _split_heads(tensor: tf.Tensor, heads: int) -> tf.Tensor:
  """Returns `[N, T, H, D]`, in the dtype in which attention is computed."""
  rows, tokens, features = tensors.shape_of(tensor)
  # An IPU is short of memory, so there the scores stay in half precision.
  if not device.tracing_for_ipu():
    tensor = tensors.widen(tensor)
  return tf.reshape(tensor, [rows, tokens, heads, features // heads])


def within_lengths(sequences: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
  """Returns a mask `[N, T]` for `[N, T, ...]`, from N lengths."""
  return tf.sequence_mask(_vector(lengths), tensors.shape_of(sequences)[1])


def _vector(lengths: tf.Tensor) -> tf.Tensor:
  return tf.reshape(indices.to_int32(lengths), [-1])


def padded_attention(
  queries: tf.Tensor,
  keys: tf.Tensor,
  values: tf.Tensor,
  query_lengths: tf.Tensor,
  key_lengths: tf.Tensor,
  heads: int,
  scale: tf.Tensor | None = None,
  head_mask: tf.Tensor | None = None,
) -> tf.Tensor:
  """Attends from N rows of F queries to S keys, with H heads of size D.

  Padding is zeroed and not masked: a padded key scores 0 and takes its share
  of the softmax. Poplar has no attention op, so an IPU compiles this kernel.

  Args:
    queries: `[N, F, H * D]`.
    keys: `[N, S, H * D]`.
    values: `[N, S, H * D]`.
    query_lengths: `[N]` or `[N, 1]`, how many queries of each row are valid.
    key_lengths: Likewise for the keys and values.
    heads: H.
    scale: `[1]`, which multiplies the scores.
    head_mask: `[N, H]`. A head that is false gives zeros.

  Returns:
    The context, `[N, F, H, D]`.
  """
  context = portable.padded_attention(
    _split_heads(queries, heads),
    _split_heads(keys, heads),
    _split_heads(values, heads),
    _vector(query_lengths),
    _vector(key_lengths),
    scale,
    head_mask,
  )
  return tf.cast(context, queries.dtype)


def packed_attention(
  queries: tf.Tensor,
  keys: tf.Tensor,
  values: tf.Tensor,
  query_layout: packing.Layout,
  key_layout: packing.Layout,
  heads: int,
) -> tf.Tensor:
  """Dot-product attention, in which padding gets no share of the softmax.

  The queries, keys, values and result have a row of `H * D` for each token.
  """
  context = []
  for *group, key_mask in zip(
    query_layout.group(queries),
    key_layout.group(keys),
    key_layout.group(values),
    key_layout.masks,
  ):
    q, k, v = (_split_heads(part, heads) for part in group)
    attended = portable.masked_attention(q, k, v, key_mask)
    attended = tf.cast(attended, queries.dtype)
    context.append(tf.reshape(attended, tensors.shape_of(group[0])))
  return query_layout.ungroup(context)
