"""Finds the layers of ours that hand on a mask where Graphcore's dropped it."""

from __future__ import annotations

from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat.keras2 import changes

# Graphcore's classes of these names hand no mask on. Ours do.
_MASKLESS_FOR_GRAPHCORE = (
  "AssumeEqualAcrossReplicas",
  "Dropout",
  "GroupNormalization",
  "RecomputationCheckpoint",
)


class MasksInDoubt(UserWarning):
  """Some weights may have been trained without masks that their model has."""


def is_maskless_for_graphcore(layer: Layer) -> bool:
  """Returns whether Graphcore's version of a layer of ours dropped masks."""
  return any(
    cls.__name__ in _MASKLESS_FOR_GRAPHCORE
    and cls.__module__.startswith("ipu_tensorflow_addons.")
    for cls in type(layer).__mro__
  )


def layers_in_doubt(model: Layer) -> list[str]:
  """Names such layers, if a mask may reach them. Weights do not show whose."""
  parts = changes.units(model)
  if not any(map(_is_stock_mask_source, parts)):
    return []
  ours = filter(is_maskless_for_graphcore, parts)
  return sorted(x.name for x in ours if _may_be_given_a_mask(x, model))


def _is_stock_mask_source(layer: Layer) -> bool:
  """Graphcore's layers made no masks, so one from ours shows whose they are."""
  return isinstance(layer, keras.layers.Masking) or (
    isinstance(layer, keras.layers.Embedding) and layer.mask_zero
  )


def _may_be_given_a_mask(layer: Layer, model: Layer) -> bool:
  """Returns False if the model's graph shows that no mask gets to a layer."""
  own_inputs = set(map(id, getattr(model, "inputs", None) or ()))
  pending, seen = list(layer._inbound_nodes), set()
  if not pending:
    return True
  while pending:
    for x in pending.pop().input_tensors:
      source, index, _ = x._keras_history
      is_layer = isinstance(source, keras.layers.Layer)
      if id(x) in seen or id(x) in own_inputs or not is_layer:
        continue
      seen.add(id(x))
      is_edge = isinstance(source, (keras.Model, keras.layers.InputLayer))
      if is_edge or any(map(_is_stock_mask_source, source._flatten_layers())):
        return True
      if source.supports_masking:
        pending.append(source._inbound_nodes[index])
  return False
