"""Has a model on Keras 3 compute what it did when Keras 2 trained its weights.

Some of Keras's layers take the same arguments and weights in both, and give
other outputs. A file shows which Keras trained its weights, so the layers that
load them are changed to suit, in place.
"""

from __future__ import annotations

import warnings
from typing import Any, Iterator

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat import keras2_masks
from ipu_tensorflow_addons.compat.saving import keras2_marks

TRAINED_BY_KERAS_2 = "Keras 2 trained these weights"

# Each layer of a changed model has this attribute, which is not saved.
_IS_ADAPTED = "_is_adapted_to_keras_2"
# A ConvLSTM has this one if it is known how it was made.
_HAS_DEFAULT_GATES = "_has_default_gates"
_CONV_LSTMS = ("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D")


def hard_sigmoid(dtype: str | None) -> Layer:
  """Returns `clip(0.2 * x + 0.5, 0, 1)`, made of Keras 3's own layers.

  Keras 3's function of that name has the slope 1/6.
  """
  pipeline = keras.layers.Pipeline(
    [
      keras.layers.Rescaling(0.2, 0.5, dtype=dtype),
      keras.layers.ReLU(max_value=1.0, dtype=dtype),
    ]
  )
  pipeline.supports_masking = True
  return pipeline


def note_default_gates(layer: Layer, has_default: bool) -> None:
  """Records of a layer's ConvLSTMs whether they got no gates' activation."""
  for part in filter(_has_sigmoid_gates, layer._flatten_layers()):
    vars(part)[_HAS_DEFAULT_GATES] = has_default


def has_default_gates(layer: Layer) -> bool:
  """Returns whether a layer is known to have Keras 3's default for them."""
  return _has_sigmoid_gates(layer) and vars(layer).get(
    _HAS_DEFAULT_GATES, False
  )


def adapt(model: Layer, release: int | None) -> None:
  """Changes a user's model to suit the weights that it is loading, and says so.

  Args:
    model: Any layer or model.
    release: Keras 2's minor release, or None if Keras 3 trained the weights.

  Raises:
    ValueError: As `change_layers`.
  """
  if release is None:
    return
  if changed := change_layers(model, release, may_have_masks(model)):
    warnings.warn(
      f"{TRAINED_BY_KERAS_2}, so {', '.join(changed)} will compute as "
      "they did there. To load weights that you save from now on, use "
      "`ipu-addons run` or `migration.load_weights`.",
      stacklevel=2,
    )
    _trace_again(model)
  keras2_marks.mark(model, release)


def _trace_again(model: Layer) -> None:
  """Replaces the functions in which Keras may have traced the old layers."""
  for part in model._flatten_layers():
    for kind in ("predict", "test", "train"):
      if getattr(part, f"{kind}_function", None):
        getattr(part, f"make_{kind}_function")(force=True)


def change_layers(model: Layer, release: int, has_masks: bool) -> list[str]:
  """Has a layer and its parts compute as a release of Keras 2 did.

  Returns:
    The names of the layers that were changed.

  Raises:
    ValueError: A layer cannot be changed, or its meaning is unknown.
  """
  parts = list(model._flatten_layers())
  for part in parts:
    _check(part)
  for part in parts:
    vars(part)[_IS_ADAPTED] = True
  changed = [part.name for part in parts if _change_activations(part)]
  for part in _outer_layers(model) if has_masks else ():
    subclass = keras2_masks.SUBCLASSES.get(type(part))
    if subclass and release < subclass.until_release:
      part.__class__, part.supports_masking = subclass, True
      changed.append(part.name)
  return list(dict.fromkeys(changed))


def is_adapted(layer: Layer) -> bool:
  """Returns whether a layer is meant to compute as Keras 2 did."""
  return _IS_ADAPTED in vars(layer)


def _outer_layers(layer: Layer) -> Iterator[Layer]:
  """Yields a layer and its parts, but for those that Keras's layers make."""
  yield layer
  is_wrapper = isinstance(layer, keras.layers.TimeDistributed)
  if isinstance(layer, keras.Model) or is_wrapper or not _is_stock(layer):
    for part in layer._layers:
      yield from _outer_layers(part)


def _is_stock(layer: Layer) -> bool:
  return keras2_masks.stock_class(layer).__module__.startswith("keras.")


def _check(layer: Layer) -> None:
  if _has_sigmoid_gates(layer) and _HAS_DEFAULT_GATES not in vars(layer):
    raise ValueError(
      f"{TRAINED_BY_KERAS_2}, and its default for {layer.name}'s "
      '`recurrent_activation` is not Keras 3\'s. Pass "hard_sigmoid" if the '
      "layer had the default, or else keras.ops.sigmoid."
    )
  graph = getattr(layer, "_functional", layer)
  for operation in getattr(graph, "_operations", ()):
    if type(operation).__name__ == "HardSigmoid":
      raise ValueError(
        f"{TRAINED_BY_KERAS_2}, and {layer.name} calls Keras 3's "
        "hard_sigmoid, which has another slope. Use the layer "
        'Activation("hard_sigmoid") in its place.'
      )


def _has_sigmoid_gates(layer: Layer) -> bool:
  return (
    type(layer).__name__ in _CONV_LSTMS
    and layer.recurrent_activation is keras.activations.sigmoid
  )


def _change_activations(layer: Layer) -> bool:
  """Puts Keras 2's hard_sigmoid in a layer, and returns whether it had any."""
  dtype = layer.dtype_policy.name
  if has_default_gates(layer):
    vars(layer.cell)["recurrent_activation"] = hard_sigmoid(dtype)
    return True
  changes: dict[str, Any] = {}
  for name, value in vars(layer).items():
    if value is keras.activations.hard_sigmoid:
      changes[name] = hard_sigmoid(dtype)
    elif isinstance(value, str) and value == "keras3_hard_sigmoid":
      changes[name] = "hard_sigmoid"  # Our recurrent layers hold names.
  layer.__dict__.update(changes)  # Keras lets no built layer gain a part.
  return bool(changes)


def may_have_masks(model: Layer) -> bool:
  """Returns whether any layer of a model makes a mask, or may be given one."""
  return any(map(_may_start_a_mask, model._flatten_layers()))


def _may_start_a_mask(layer: Layer) -> bool:
  module = type(layer).compute_mask.__module__
  if not module.startswith(("keras.", "ipu_tensorflow_addons.")):
    return True
  if type(layer).__name__ in ("EffectiveTransformer", "Masking"):
    return True
  if getattr(layer, "mask_zero", False):
    return True
  if not _is_stock(layer):  # Its `call` may give its parts a mask.
    return any(hasattr(x, "return_sequences") for x in layer._layers)
  return any(
    tf.nest.flatten(node.arguments.kwargs.get("mask"))[0] is not None
    for node in layer._inbound_nodes
  )
