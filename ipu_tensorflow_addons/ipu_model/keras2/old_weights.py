"""Finds what Keras 2's weights depend on, and a built model does not show."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import (
  KERAS_3,
  keras2_layers,
  keras_internals,
  patching,
)

_GATES_POSITION = 7  # Among a ConvLSTM's arguments.


@patching.wraps(
  "keras.layers.ConvLSTM1D.__init__",
  "keras.layers.ConvLSTM2D.__init__",
  "keras.layers.ConvLSTM3D.__init__",
  when=KERAS_3,
)
def note_default_gates(
  init: patching.Function, layer: keras.Layer, *args: Any, **kwargs: Any
) -> None:
  """Keras 2's weights need its default, which is `hard_sigmoid`."""
  init(layer, *args, **kwargs)
  is_given = "recurrent_activation" in kwargs or len(args) > _GATES_POSITION
  keras2_layers.note_default_gates(layer, not is_given)


@patching.wraps("keras.layers.Bidirectional.__init__", when=KERAS_3)
def note_gates_of_copies(
  init: patching.Function,
  wrapper: keras.Layer,
  layer: keras.Layer,
  *args: Any,
  **kwargs: Any,
) -> None:
  """The copies that it makes of a ConvLSTM do not show what was a default."""
  init(wrapper, layer, *args, **kwargs)
  if keras2_layers.has_default_gates(layer):
    for half in (wrapper.forward_layer, wrapper.backward_layer):
      if half not in (*args, *kwargs.values()):
        keras2_layers.note_default_gates(half, True)


@patching.wraps("keras.src.ops:hard_sigmoid", when=KERAS_3)
def keep_the_old_slope(hard_sigmoid: patching.Function, x: tf.Tensor) -> Any:
  """A `call` that Keras 2 trained needs its slope of 0.2, and not 1/6."""
  if _is_in_adapted_call():
    return keras.ops.clip(0.2 * x + 0.5, 0, 1)
  return hard_sigmoid(x)


@patching.wraps(
  "keras.src.layers.merging.base_merge:Merge.__init__", when=KERAS_3
)
def keep_the_old_merging(
  init: patching.Function, layer: keras.Layer, *args: Any, **kwargs: Any
) -> None:
  """A `call` that Keras 2 trained may make a merging layer, as `add` does."""
  init(layer, *args, **kwargs)
  if _is_in_adapted_call():
    keras2_layers.change_layers(layer, release=0, has_masks=True)


def _is_in_adapted_call() -> bool:
  state = keras_internals.module("backend.common.global_state")
  call = state.get_global_attribute("current_call_ctx")
  return call is not None and keras2_layers.is_adapted(call.entry_layer)
