"""Gives Keras 2's functions to the code inside an adapted layer."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.compat.keras2 import masked_layers

# The attribute that such a layer has.
ADAPTATION = "_adaptation_to_keras_2"


@patching.wraps("keras.src.ops:hard_sigmoid", when=KERAS_3)
def keep_the_old_slope(hard_sigmoid: patching.Function, x: tf.Tensor) -> Any:
  """A `call` that Keras 2 trained needs its slope of 0.2, and not 1/6."""
  if _is_in_adapted_layer():
    return keras.ops.clip(0.2 * x + 0.5, 0, 1)
  return hard_sigmoid(x)


@patching.wraps(
  "keras.src.layers.merging.base_merge:Merge.__init__", when=KERAS_3
)
def keep_the_old_merging(
  init: patching.Function, layer: Layer, *args: Any, **kwargs: Any
) -> None:
  """A `call` that Keras 2 trained may make a merging layer, as `add` does."""
  init(layer, *args, **kwargs)
  if _is_in_adapted_layer():
    layer.__class__ = masked_layers.SUBCLASSES.get(type(layer), type(layer))


def _is_in_adapted_layer() -> bool:
  state = keras_internals.module("backend.common.global_state")
  scopes = state.get_global_attribute("name_scope_stack") or ()
  return any(hasattr(scope.caller, ADAPTATION) for scope in scopes)
