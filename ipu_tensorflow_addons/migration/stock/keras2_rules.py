"""The rules for the stock layers that treat masks as Keras 2 did."""

from __future__ import annotations

from typing import Any, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat.keras2 import masked_layers
from ipu_tensorflow_addons.migration.stock import copies, masks
from ipu_tensorflow_addons.migration.stock.calls import NoStockEqual, Rewrite
from ipu_tensorflow_addons.migration.stock.masks import Tensor

ops = keras.ops

_ATTENTION_INPUTS = ("query", "value", "key")


def _unmasked(values: Nest) -> Nest:
  """Returns a nest with a copy, which has no mask, of each tensor that has."""

  def unmasked(x: Any) -> Any:
    is_masked = isinstance(x, Tensor) and masks.of(x) is not None
    return ops.copy(x) if is_masked else x

  return tf.nest.map_structure(unmasked, values)


def _merge(rewrite: Rewrite, inputs: Sequence[Tensor]) -> Tensor:
  mask = rewrite.layer.compute_mask(inputs, list(map(masks.of, inputs)))
  return masks.attached(rewrite, copies.copy(rewrite)(_unmasked(inputs)), mask)


def _maskless(rewrite: Rewrite, *args: Any, **kwargs: Any) -> Nest:
  return copies.copy(rewrite)(*_unmasked(args), **_unmasked(kwargs))


def _batch_norm(rewrite: Rewrite, inputs: Tensor, **kwargs: Any) -> Tensor:
  outputs = _maskless(rewrite, inputs, **kwargs)
  return masks.attached(rewrite, outputs, masks.of(inputs))


def _softmax(rewrite: Rewrite, inputs: Tensor, mask: Any = None) -> Tensor:
  scores, mask = inputs, masks.of(inputs) if mask is None else mask
  if mask is not None:
    scores = masked_layers.with_masked_scores(inputs, mask)
  own = mask if masks.of(inputs) is not None else None
  return masks.attached(rewrite, copies.copy(rewrite)(scores), own)


def _or_even(attends: Tensor, weights: Tensor) -> Tensor:
  """Returns attention's weights, with even ones where a query has none."""
  ones = ops.ones_like(weights)
  return ops.where(attends, weights, ones / ops.sum(ones, -1, keepdims=True))


def _attention(
  rewrite: Rewrite, inputs: Sequence[Tensor], mask: Nest = None, **kwargs: Any
) -> Nest:
  given = {} if mask is None else {"mask": mask}
  outputs = copies.copy(rewrite)(inputs, **given, **kwargs)
  query_mask, value_mask = map(masks.of, inputs[:2], mask or (None, None))
  if value_mask is None:
    return outputs
  if kwargs.get("use_causal_mask"):
    attends = ops.cumsum(ops.cast(value_mask, "int32"), 1) > 0
  else:
    attends = ops.any(value_mask, 1, keepdims=True)
  attends = ops.expand_dims(attends, -1)
  y, *weights = tf.nest.flatten(outputs)
  y = ops.where(attends, y, ops.mean(inputs[1], 1, keepdims=True))
  y = masks.zeroed_and_attached(rewrite, y, query_mask)
  return (y, _or_even(attends, weights[0])) if weights else y


def _multi_head_attention(rewrite: Rewrite, *args: Any, **kwargs: Any) -> Nest:
  outputs = _maskless(rewrite, *args, **kwargs)
  arguments = {**dict(zip(_ATTENTION_INPUTS, args)), **kwargs}
  mask = arguments.get("attention_mask")
  if mask is None:
    return outputs
  if arguments["query"].ndim != 3 or mask.ndim > 3:
    raise NoStockEqual("Its mask is by head, or its inputs are not sequences.")
  attends = ops.any(ops.cast(mask, "bool"), -1, keepdims=True)
  # To attend evenly to all values is to attend to their mean alone.
  means = [
    ops.mean(arguments[name], 1, keepdims=True)
    for name in ("value", "key")
    if name in arguments
  ]
  y, *weights = tf.nest.flatten(outputs)
  y = ops.where(attends, y, _maskless(rewrite, arguments["query"], *means))
  if weights:
    return y, _or_even(ops.expand_dims(attends, -3), weights[0])
  return y


RULES = {
  subclass: rule
  for base, rule in (
    (masked_layers.BatchNorm, _batch_norm),
    (masked_layers.Maskless, _maskless),
    (masked_layers.Merge, _merge),
    (masked_layers.Softmax, _softmax),
    (masked_layers.Attention, _attention),
    (masked_layers.MultiHeadAttention, _multi_head_attention),
  )
  for subclass in masked_layers.SUBCLASSES.values()
  if issubclass(subclass, base)
}
