"""Finds where a model's graph makes masks, and which layers they reach."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat.keras2 import masked_layers
from ipu_tensorflow_addons.compat.layer import mask_of

# Graphcore's classes of these names hand no mask on. Ours do.
_MASKLESS_FOR_GRAPHCORE = (
  "AssumeEqualAcrossReplicas",
  "Dropout",
  "GroupNormalization",
  "RecomputationCheckpoint",
)
# Its classes of these names refuse a mask, or make none.
_NEVER_MASKED_FOR_GRAPHCORE = (
  "EffectiveTransformer",
  "Embedding",
  "RecurrentLayer",
)


def is_maskless_for_graphcore(layer: Layer) -> bool:
  """Returns whether Graphcore's version of a layer of ours dropped masks."""
  return _is_one_of_ours(layer, _MASKLESS_FOR_GRAPHCORE)


def has_only_our_masks(layer: Layer) -> bool:
  """Returns whether a mask from a layer shows that the weights are ours."""
  return _is_one_of_ours(layer, _NEVER_MASKED_FOR_GRAPHCORE)


def _is_one_of_ours(layer: Layer, names: Sequence[str]) -> bool:
  return any(
    cls.__name__ in names
    and cls.__module__.startswith("ipu_tensorflow_addons.keras.")
    for cls in type(layer).__mro__
  )


def has_a_mask(values: Nest) -> bool:
  """Returns whether any tensor in a nest has a mask."""
  return any(mask_of(x, None) is not None for x in tf.nest.flatten(values))


def may_make_masks(layer: Layer) -> bool:
  """Returns whether a layer has a stock source of masks, or the user's rule."""
  parts = layer._flatten_layers()
  return _holds_a_stock_source(layer) or any(map(has_the_users_rule, parts))


def has_the_users_rule(layer: Layer) -> bool:
  """Returns whether the user has written a layer's `compute_mask`."""
  return masked_layers.is_users(type(layer).compute_mask.__module__)


def _holds_a_stock_source(layer: Layer) -> bool:
  return any(
    isinstance(x, keras.layers.Masking)
    or (isinstance(x, keras.layers.Embedding) and x.mask_zero)
    for x in layer._flatten_layers()
  )


def is_passed_a_mask(node: Any) -> bool:
  """Returns whether a call in a graph has a mask among its arguments."""
  arguments = node.arguments.kwargs
  masks = [arguments[name] for name in arguments if name.endswith("mask")]
  return any(mask is not None for mask in tf.nest.flatten(masks))


def _starts_a_mask(layer: Layer, node: Any) -> bool:
  """Returns whether a call in a graph makes a mask, or has one passed to it."""
  if has_a_mask(node.input_tensors) or any(
    map(has_only_our_masks, layer._flatten_layers())
  ):
    return False
  passed = tf.nest.flatten(node.arguments.kwargs.get("mask"))
  return has_a_mask(node.output_tensors) or any(x is not None for x in passed)


def may_be_given_a_mask(layer: Layer, model: Layer) -> bool:
  """Returns whether a model's graph shows that a mask may reach a layer."""
  own_inputs = set(map(id, getattr(model, "inputs", None) or ()))
  pending, seen = list(layer._inbound_nodes), set()
  while pending:
    for x in pending.pop().input_tensors:
      source, index, _ = x._keras_history
      is_layer = isinstance(source, keras.layers.Layer)
      if id(x) in seen or id(x) in own_inputs or not is_layer:
        continue
      seen.add(id(x))
      if len(x.shape) < 3 and not has_a_mask(x):  # Its steps have been pooled.
        continue
      node = source._inbound_nodes[index]
      is_edge = isinstance(source, (keras.Model, keras.layers.InputLayer))
      holder = model if is_edge else source
      if _holds_a_stock_source(holder) or _starts_a_mask(source, node):
        return True
      # Some hand a mask on only once they have taken Keras 2's weights.
      will_change = masked_layers.subclass_for(source.__class__)
      if source.supports_masking or will_change:
        pending.append(node)
  return False
