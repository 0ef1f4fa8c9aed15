"""Finds the layers of ours that hand on a mask where Graphcore's dropped it."""

from __future__ import annotations

import contextlib
import contextvars
import os
from typing import Iterator

from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat.keras2 import (
  adaptation,
  changes,
  masked_layers,
)

# Graphcore's classes of these names hand no mask on. Ours do.
_MASKLESS_FOR_GRAPHCORE = (
  "AssumeEqualAcrossReplicas",
  "Dropout",
  "GroupNormalization",
  "RecomputationCheckpoint",
)

_VARIABLE = "IPU_ADDONS_HAND_ON_MASKS"
_are_masks_right = contextvars.ContextVar("are_masks_right", default=False)


class MasksInDoubtError(ValueError):
  """Some weights may have been trained without masks that their model has."""

  def advising(self, way: str) -> str:
    """Returns the message, with another way to say that the masks are right."""
    return str(self).replace(f"set {_VARIABLE}=1", way)


@contextlib.contextmanager
def vouched_for() -> Iterator[None]:
  """Has `refuse_doubt` take a model's masks for those of its training."""
  token = _are_masks_right.set(True)
  try:
    yield
  finally:
    _are_masks_right.reset(token)


def refuse_doubt(model: Layer, release: int) -> None:
  """Checks that a file of Keras 2's weights can have only one meaning here.

  Weights do not show whether Graphcore's layers wrote them, or ours.

  Args:
    model: What is about to load them.
    release: The minor release of Keras 2 that trained them.

  Raises:
    MasksInDoubtError: A mask may reach a layer in which the two differ.
  """
  is_vouched_for = _are_masks_right.get() or os.environ.get(_VARIABLE) == "1"
  if is_vouched_for or release > changes.SDK_RELEASE:
    return
  if names := _layers_in_doubt(model):
    raise MasksInDoubtError(
      f"{adaptation.TRAINED_BY_KERAS_2}, and they do not show whether a mask "
      f"got past {adaptation.listed(names)}. Graphcore's layers dropped it, "
      "and ours hand it on. If they were Graphcore's, put a ZeroPadding1D(0) "
      "before each, which drops it. If the model's masks are right, "
      f"set {_VARIABLE}=1."
    )


def is_maskless_for_graphcore(layer: Layer) -> bool:
  """Returns whether Graphcore's version of a layer of ours dropped masks."""
  return any(
    cls.__name__ in _MASKLESS_FOR_GRAPHCORE
    and cls.__module__.startswith("ipu_tensorflow_addons.")
    for cls in type(layer).__mro__
  )


def _layers_in_doubt(model: Layer) -> list[str]:
  """Names such layers, if a mask may reach them."""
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
      # Some hand a mask on only once they have taken Keras 2's weights.
      if source.supports_masking or masked_layers.subclass_for(
        source.__class__
      ):
        pending.append(source._inbound_nodes[index])
  return False
