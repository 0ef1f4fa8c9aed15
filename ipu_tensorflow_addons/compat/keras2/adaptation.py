"""Changes a model's layers in place, to suit weights that Keras 2 trained."""

from __future__ import annotations

import contextlib
import warnings
from typing import Iterable, Iterator, Sequence

from packaging.version import Version
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat.keras2 import (
  changes,
  mask_paths,
  masked_layers,
)

TRAINED_BY_KERAS_2 = "Keras 2 trained these weights"

_ON_SEQUENCES = (
  *masked_layers.SEQUENCE_LAYERS,
  keras.layers.AdditiveAttention,
  keras.layers.Attention,
  keras.layers.GlobalAveragePooling1D,
  keras.layers.Masking,
  keras.layers.MultiHeadAttention,
)

_MAX_NAMES_SHOWN = 6
# Earlier releases lose masks that the subclasses in `masked_layers` hand on.
_FIRST_KERAS_FOR_MASKS = "3.12"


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
    refuse_unknown_meanings(layer)
  yield
  has_masks = any(map(_may_meet_a_mask, model._flatten_layers()))
  changed = [name for x in layers for name in adapt(x, release, has_masks)]
  if changed:
    warnings.warn(
      f"{TRAINED_BY_KERAS_2}, so {listed(changed)} will compute as they did "
      "there.",
      stacklevel=3,
    )


def listed(names: Sequence[str]) -> str:
  """Returns the first few of some layers' names, for a message."""
  more = len(names[_MAX_NAMES_SHOWN:])
  shown = ", ".join(names[:_MAX_NAMES_SHOWN])
  return f"{shown} and {more} more" if more else shown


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
  return (
    isinstance(layer, _ON_SEQUENCES)
    or getattr(layer, "mask_zero", False)
    or type(layer).__name__ == "EffectiveTransformer"
    or mask_paths.has_the_users_rule(layer)
  )


def refuse_masks_on_older_keras(model: Layer) -> None:
  """Raises ValueError if a model may have masks that this Keras would lose."""
  if Version(keras.__version__) >= Version(_FIRST_KERAS_FOR_MASKS):
    return
  parts = list(model._flatten_layers())
  nodes = [node for part in parts for node in part._inbound_nodes]
  if any(map(_may_meet_a_mask, parts)) and (
    mask_paths.may_make_masks(model)
    or any(map(mask_paths.is_passed_a_mask, nodes))
    or any(map(changes.runs_users_code, parts))
  ):
    raise ValueError(
      f"{TRAINED_BY_KERAS_2}, and {model.name} may have masks, which Keras "
      f"{keras.__version__} cannot treat as Keras 2 did. Upgrade to Keras "
      f"{_FIRST_KERAS_FOR_MASKS} or later."
    )


def refuse_unknown_meanings(model: Layer) -> None:
  """Raises ValueError if some layer cannot be adapted."""
  refuse_masks_on_older_keras(model)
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
