"""Attention over right-padded sequences."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import attention as portable
from ipu_tensorflow_addons.backends.portable import tensors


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

  def split_heads(tensor: tf.Tensor) -> tf.Tensor:
    rows, tokens, features = tensors.shape_of(tensor)
    return tf.reshape(tensor, [rows, tokens, heads, features // heads])

  def vector(lengths: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.cast(lengths, tf.int32), [-1])

  return portable.padded_attention(
    split_heads(queries),
    split_heads(keys),
    split_heads(values),
    vector(query_lengths),
    vector(key_lengths),
    scale,
    head_mask,
  )
