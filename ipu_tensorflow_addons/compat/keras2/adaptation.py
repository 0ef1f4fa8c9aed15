"""Changes a model's layers in place, to suit weights that Keras 2 trained."""

from __future__ import annotations

import contextlib
import warnings
from typing import Iterable, Iterator, Sequence

from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat.keras2 import changes, masked_layers

TRAINED_BY_KERAS_2 = "Keras 2 trained these weights"

_ON_SEQUENCES = (
  *masked_layers.SEQUENCE_LAYERS,
  keras.layers.AdditiveAttention,
  keras.layers.Attention,
  keras.layers.GlobalAveragePooling1D,
  keras.layers.Masking,
  keras.layers.MultiHeadAttention,
)

# Graphcore's classes of these names hand no mask on. Ours do.
_MASKLESS_FOR_GRAPHCORE = (
  "AssumeEqualAcrossReplicas",
  "Dropout",
  "GroupNormalization",
  "RecomputationCheckpoint",
)

_MAX_NAMES_SHOWN = 6


@contextlib.contextmanager
def loading(
  model: Layer, release: int, layers: Iterable[Layer] | None = None
) -> Iterator[None]:
  """Adapts a user's model, once the body has given it Keras 2's weights.

  Args:
    model: Any layer or model.
    release: The minor release of Keras 2 that trained them.
    layers: Those of the model's layers that take them. By default, all do.

  Raises:
    ValueError: Before the body, if some layer cannot be adapted.
  """
  layers = [model] if layers is None else list(layers)
  for layer in layers:
    _refuse_unknown_meanings(layer)
  yield
  has_masks = any(map(_may_meet_a_mask, model._flatten_layers()))
  changed = [name for x in layers for name in adapt(x, release, has_masks)]
  if changed:
    warnings.warn(
      f"{TRAINED_BY_KERAS_2}, so {_listed(changed)} will compute as they did "
      "there.",
      stacklevel=3,
    )
  if release <= changes.SDK_RELEASE and (unsure := _masked_for_us(model)):
    warnings.warn(
      f"{TRAINED_BY_KERAS_2}, and the outputs are wrong if it did so with "
      f"Graphcore's layers and a mask reaches {_listed(unsure)}. Those dropped "
      "a mask, and ours hand it on. To drop it, put a ZeroPadding1D(0) before "
      "each.",
      stacklevel=3,
    )


def _listed(names: Sequence[str]) -> str:
  more = len(names[_MAX_NAMES_SHOWN:])
  shown = ", ".join(names[:_MAX_NAMES_SHOWN])
  return f"{shown} and {more} more" if more else shown


def is_maskless_for_graphcore(layer: Layer) -> bool:
  """Returns whether Graphcore's version of a layer of ours dropped masks."""
  return any(
    cls.__name__ in _MASKLESS_FOR_GRAPHCORE
    and cls.__module__.startswith("ipu_tensorflow_addons.")
    for cls in type(layer).__mro__
  )


def _masked_for_us(model: Layer) -> list[str]:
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


def adapt(model: Layer, release: int, has_masks: bool) -> list[str]:
  """Adapts each of a model's units, and returns the names of those changed."""
  changed = []
  for unit in changes.units(model):
    has_hard_gates = any(map(changes.has_default_gates, unit._flatten_layers()))
    mark = changes.mark_of(unit) or changes.Mark(release, False, has_hard_gates)
    mark = mark._replace(release=release, has_masks=has_masks)
    if changes.set_mark(unit, mark, if_needed=True):
      changed.append(unit.name)
  return changed


def _may_meet_a_mask(layer: Layer) -> bool:
  """Returns whether a layer makes masks, or is of a kind that is given them.

  A model with none of these keeps Keras's own classes, and so loads anywhere.
  """
  if isinstance(layer, keras.layers.Softmax):  # Most are a classifier's last.
    nodes = layer._inbound_nodes
    return not nodes or any(len(node.input_tensors) > 1 for node in nodes)
  if isinstance(layer, keras.layers.Lambda):
    return layer.mask is not None
  module = type(layer).compute_mask.__module__
  return (
    isinstance(layer, _ON_SEQUENCES)
    or getattr(layer, "mask_zero", False)
    or type(layer).__name__ == "EffectiveTransformer"
    or not module.startswith(("keras.", "ipu_tensorflow_addons."))
  )


def _refuse_unknown_meanings(model: Layer) -> None:
  for layer in model._flatten_layers():
    if (
      changes.has_sigmoid_gates(layer)
      and changes.has_default_gates(layer) is None
    ):
      raise ValueError(
        f"{TRAINED_BY_KERAS_2}, and its default for {layer.name}'s "
        '`recurrent_activation` is not Keras 3\'s. Pass "hard_sigmoid" if the '
        "layer had the default, or else keras.ops.sigmoid."
      )
    graph = getattr(layer, "_functional", layer)
    operations = getattr(graph, "_operations", ())
    if any(type(x).__name__ == "HardSigmoid" for x in operations):
      raise ValueError(
        f"{TRAINED_BY_KERAS_2}, and {layer.name} calls Keras 3's "
        "hard_sigmoid, which has another slope. Use the layer "
        'Activation("hard_sigmoid") in its place.'
      )
