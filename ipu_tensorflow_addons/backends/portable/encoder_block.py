"""A transformer's encoder block (Vaswani et al., 2017), on hidden states.

All but attention treats each token alone, so the block works on the rows of a
`layouts.Layout`, and goes back to a batch only at the end.
"""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import transformer_parts as parts
from ipu_tensorflow_addons.backends.portable import (
  attention,
  layouts,
  packing,
  tensors,
)


def encoder_block(
  layers: parts.Attention,
  feed_forward: parts.FeedForward | None,
  batches: Sequence[tf.Tensor],
  masks: Sequence[tf.Tensor | None],
  head_mask: tf.Tensor | None,
  *,
  residual: bool,
  return_context: bool,
  widen: bool,
  fixed_sizes: bool,
) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
  """Computes `ops.attention.encoder_block`, which has the other arguments.

  Args:
    batches: The hidden states of the queries, and then those of the keys if
      they are others.
    masks: For each batch, `[N, T]`, true for real tokens. None if all are.
    widen: Whether half-precision attention is computed in float32.
    fixed_sizes: Whether no size may depend on the data.
  """
  batch_layouts = _choose_layouts(batches, masks, fixed_sizes)
  batch_rows = [
    layout.to_rows(batch) for layout, batch in zip(batch_layouts, batches)
  ]
  query_layout, key_layout = batch_layouts[0], batch_layouts[-1]

  def norm_before(rows: tf.Tensor, norm: parts.Sublayer | None) -> tf.Tensor:
    return norm(rows) if norm is not None and layers.norm_first else rows

  query_rows = norm_before(batch_rows[0], layers.norm)
  key_rows = batch_rows[1] if len(batches) > 1 else query_rows
  queries = layers.query(query_rows) * layers.head_size**-0.5
  if layers.scale is not None:
    queries *= tf.cast(layers.scale, queries.dtype)
  keys, values = layers.key(key_rows), layers.value(key_rows)
  context = attention.masked_attention(
    queries, keys, values, query_layout, key_layout, layers.heads, widen
  )
  if head_mask is not None:
    head_mask = tf.cast(head_mask, context.dtype)
    feature_mask = tf.repeat(head_mask, layers.head_size, axis=1)
    every_token = tf.ones_like(batches[0][..., :1], context.dtype)
    context *= query_layout.to_rows(every_token * feature_mask[:, None])
  context = layers.context_dropout(context)

  def add_and_norm(
    rows: tf.Tensor, branch: tf.Tensor, norm: parts.Sublayer | None
  ) -> tf.Tensor:
    branch = layers.output_dropout(branch)
    rows = rows + branch if residual else branch
    return rows if norm is None or layers.norm_first else norm(rows)

  rows = add_and_norm(batch_rows[0], layers.output(context), layers.norm)
  if feed_forward is not None:
    branch = feed_forward.expand(norm_before(rows, feed_forward.norm))
    branch = feed_forward.contract(branch)
    rows = add_and_norm(rows, branch, feed_forward.norm)

  output = query_layout.to_batch(rows)
  if not return_context:
    return output
  by_head = tf.split(query_layout.to_batch(context), layers.heads, axis=2)
  return output, tf.stack(by_head, axis=2)


def _choose_layouts(
  batches: Sequence[tf.Tensor],
  masks: Sequence[tf.Tensor | None],
  fixed_sizes: bool,
) -> list[layouts.Layout]:
  """Returns a layout for each batch, which skips its padding if it can."""
  full_masks = []
  for batch, mask in zip(batches, masks):
    shape = tensors.shape_of(batch)[:2]
    full_masks.append(
      tf.ones(shape, tf.bool) if mask is None else tf.reshape(mask, shape)
    )
  has_padding = any(mask is not None for mask in masks)
  if has_padding and not fixed_sizes and packing.is_possible():
    return packing.packed_layouts(full_masks, batches[0].shape.as_list()[0])
  return [layouts.Padded(mask) for mask in full_masks]
