"""The rule for `EffectiveTransformer`, in dense layers and Keras's operations.

N rows of F queries attend to S keys each, with H heads of size D. Keras's
`MultiHeadAttention` has no activations, learned scale or mask of heads.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.migration.stock import calls, masks, simple_layers
from ipu_tensorflow_addons.migration.stock.calls import Rewrite, Source
from ipu_tensorflow_addons.migration.stock.masks import Tensor

ops = keras.ops
# A score this low gets no weight, and its sum with another is finite.
_LEAST_SCORE = -1e30


class _Side(NamedTuple):
  """The queries' or keys' tokens, `[N, T, features]`, and which are real."""

  tokens: Tensor
  mask: Tensor | None


def _side(
  old: Layer, values: Tensor, lengths: Tensor | None, mask: Tensor | None
) -> _Side:
  tokens = calls.as_dtype(values, old.compute_dtype)
  if values.ndim == 2:  # Each token is one number.
    tokens, mask = ops.expand_dims(tokens, -1), None
  else:
    mask = masks.of(values, mask)
  if lengths is not None:
    counts = ops.cumsum(ops.ones_like(tokens[:, :, 0], "float32"), 1)
    within = counts <= ops.reshape(ops.cast(lengths, "float32"), (-1, 1))
    mask = within if mask is None else ops.logical_and(within, mask)
  return _Side(masks.zeroed(tokens, mask), mask)


class _Block:
  """Applies the stock layers that stand for the old layer's own."""

  def __init__(self, rewrite: Rewrite, training: bool | None) -> None:
    self._rewrite, self._old, self._training = rewrite, rewrite.layer, training

  def dense(self, old: Layer, x: Tensor) -> Tensor:
    return simple_layers.stock_dense(self._rewrite, old, old.name)(x)

  def dropout(self, old: Layer, x: Tensor) -> Tensor:
    if not old.rate:
      return x
    layer = simple_layers.stock_dropout(self._rewrite, old, old.name)
    return layer(x, **simple_layers.training_of(self._training))

  def norm(self, attribute: str, x: Tensor) -> Tensor:
    if not self._old.layer_norm_output:
      return x
    old = getattr(self._old, attribute)
    layer = self._rewrite.stock(
      keras.layers.LayerNormalization,
      old.gamma,
      old.beta,
      part=old.name,
      epsilon=old.epsilon,
    )
    return layer(x)

  def reshape(self, part: str, x: Tensor, *sizes: int) -> Tensor:
    return self._rewrite.stock(
      keras.layers.Reshape, part=part, target_shape=sizes
    )(x)

  def heads(self, old: Layer, side: _Side) -> Tensor:
    """Projects tokens to `[N, T, H, D]` in float32, with zeros for padding."""
    sizes = (-1, self._old.num_attention_heads, self._old.attention_head_size)
    x = self.reshape("heads", self.dense(old, side.tokens), *sizes)
    wide = "float64" if x.dtype == "float64" else "float32"
    return masks.zeroed(calls.as_dtype(x, wide), side.mask)

  def scaled(self, queries: Tensor) -> Tensor:
    """Multiplies by the learned scale, which becomes a kernel of one number."""
    layer = self._rewrite.stock(
      keras.layers.Dense,
      Source(self._old.scale, lambda value: np.reshape(value, (1, 1))),
      part="scale",
      units=1,
      use_bias=False,
    )
    return calls.as_dtype(
      layer(ops.expand_dims(queries, -1))[..., 0], queries.dtype
    )

  def context(
    self, from_: _Side, to: _Side, head_mask: Tensor | None
  ) -> Tensor:
    """Returns `[N, F, H, D]`."""
    old = self._old
    queries = self.heads(old._q_layer, from_)
    keys, values = self.heads(old._k_layer, to), self.heads(old._v_layer, to)
    if old.use_scale:
      queries = self.scaled(queries)
    scores = ops.matmul(
      ops.transpose(queries, (0, 2, 1, 3)), ops.transpose(keys, (0, 2, 3, 1))
    )
    if old._takes_states:
      scores *= old.attention_head_size**-0.5
      if to.mask is not None:
        is_real = ops.expand_dims(ops.expand_dims(to.mask, 1), 1)
        scores = ops.where(is_real, scores, ops.full_like(scores, _LEAST_SCORE))
    context = ops.matmul(
      ops.softmax(scores), ops.transpose(values, (0, 2, 1, 3))
    )
    if head_mask is not None:
      context = masks.zeroed(context, ops.cast(head_mask, "bool"))
    context = calls.as_dtype(
      ops.transpose(context, (0, 2, 1, 3)), old.compute_dtype
    )
    return self.dropout(old._attention_dropout, context)

  def norm_before(self, norm: str, x: Tensor) -> Tensor:
    return self.norm(norm, x) if self._old.norm_first else x

  def add_and_norm(self, x: Tensor, branch: Tensor, norm: str) -> Tensor:
    branch = self.dropout(self._old._output_dropout, branch)
    x = x + branch if self._old.residual else branch
    return x if self._old.norm_first else self.norm(norm, x)


def transformer(
  rewrite: Rewrite,
  inputs: Nest,
  training: bool | None = None,
  mask: Nest = None,
) -> Nest:
  old, block = rewrite.layer, _Block(rewrite, training)
  given: Any = dict(enumerate(tf.nest.flatten(inputs)))
  given_masks = dict(enumerate(tf.nest.flatten(mask)))
  x, real = _side(old, given[0], given.get(1), given_masks.get(0))
  from_ = to = _Side(block.norm_before("_output_layer_norm", x), real)
  if 2 in given:
    to = _side(old, given[2], given[3], given_masks.get(2))
  context = block.context(from_, to, given.get(4))
  width = old.num_attention_heads * old.attention_head_size
  if not old._takes_states:
    rows = block.reshape("rows", context, given[0].shape[1] * width)
    output = block.dropout(
      old._output_dropout, block.dense(old._output_layer, rows)
    )
    return block.norm("_output_layer_norm", output), context

  branch = block.dense(
    old._output_layer, block.reshape("rows", context, -1, width)
  )
  x = block.add_and_norm(x, branch, "_output_layer_norm")
  if old.feed_forward_size:
    branch = block.norm_before("_feed_forward_norm", x)
    branch = block.dense(
      old._contract_layer, block.dense(old._expand_layer, branch)
    )
    x = block.add_and_norm(x, branch, "_feed_forward_norm")
  output = masks.zeroed_and_attached(rewrite, x, from_.mask)
  return (output, masks.zeroed(context, from_.mask)) if 2 in given else output
