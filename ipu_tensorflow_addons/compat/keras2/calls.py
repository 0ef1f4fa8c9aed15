"""Gives Keras 2's functions to the code inside an adapted layer."""

from __future__ import annotations

import inspect
import traceback
from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.compat.keras2 import masked_layers, revisions

# The attribute that such a layer has.
ADAPTATION = "_adaptation_to_keras_2"

_CALLS = ("call", "tf__call")  # The second is AutoGraph's copy.


@patching.wraps("keras.src.ops:hard_sigmoid", when=KERAS_3)
def keep_the_old_slope(hard_sigmoid: patching.Function, x: tf.Tensor) -> Any:
  """Code that Keras 2 trained needs its slope of 0.2, and not 1/6."""
  if _is_in_adapted_layer():
    return keras.ops.clip(0.2 * x + 0.5, 0, 1)
  return hard_sigmoid(x)


@patching.wraps(
  "keras.src.layers.merging.base_merge:Merge.__init__", when=KERAS_3
)
def keep_the_old_merging(
  init: patching.Function, layer: Layer, *args: Any, **kwargs: Any
) -> None:
  """Code that Keras 2 trained may make a merging layer, as `add` does."""
  init(layer, *args, **kwargs)
  if _is_in_adapted_layer():
    layer.__class__ = masked_layers.SUBCLASSES.get(type(layer), type(layer))


def _is_in_adapted_layer() -> bool:
  """Returns whether such a layer is being called, or one of its methods is."""
  owner = _owner_of_running_method()
  if owner is not None:
    revisions.note_use(owner)
  state = keras_internals.module("backend.common.global_state")
  scopes = state.get_global_attribute("name_scope_stack") or ()
  callers = [owner, *(scope.caller for scope in scopes)]
  return any(hasattr(caller, ADAPTATION) for caller in callers)


def _owner_of_running_method() -> Layer | None:
  """Returns the layer of the innermost method that computes for one, if any.

  A program may call `call`, or a method such as `decode`, without Keras.
  """
  for frame, _ in traceback.walk_stack(inspect.currentframe()):
    code = frame.f_code
    if code.co_varnames[:1] == ("self",) and code.co_name != "__init__":
      owner = frame.f_locals.get("self")
      if isinstance(owner, keras.layers.Layer):
        # A library's other methods, such as `fit`, run unrelated code too.
        is_users = masked_layers.is_users(frame.f_globals.get("__name__", ""))
        return owner if is_users or code.co_name in _CALLS else None
  return None
