"""Shows TensorFlow a Keras 3 layer's parts, under the names that Keras 2 does.

A checkpoint holds what TensorFlow can reach from a model. Keras 3 shows it no
layer that is in a list or a dictionary, and no weight that is not an attribute,
so those would be left out in silence.
"""

from __future__ import annotations

import weakref
from typing import Any, Callable

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.ipu_model import patching

# These repeat, by position, what a layer or an optimizer also has by name.
REGISTERS = (
  "_compiled_trainable_state",
  "_layers",
  "_metrics",
  "_non_trainable_variables",
  "_operations_by_depth",
  "_trainable_variables",
  "_variables",
)

_Layer = keras.layers.Layer
_STATEFUL = (_Layer, keras.Variable, tf.Module, tf.Variable)

# TensorFlow asks for a layer's parts several times in one save, and expects the
# same objects. They are kept here because Keras would save an attribute.
_containers: Any = weakref.WeakKeyDictionary()


def _stateful_parts(value: Any) -> Any:
  """Returns a nest's layers and variables in dictionaries, or else None."""
  if isinstance(value, _STATEFUL):
    return value
  if not isinstance(value, (dict, list, tuple)):
    return None
  items = value.items() if isinstance(value, dict) else enumerate(value)
  parts = {str(key): _stateful_parts(item) for key, item in items}
  return {key: part for key, part in parts.items() if part is not None} or None


def _tracked(layer: Any, name: str, parts: dict[str, Any]) -> Any:
  """Returns a container of `parts`, the same one until they change."""
  known = _containers.setdefault(layer, {})
  identities = tf.nest.map_structure(id, parts)
  if name not in known or known[name][0] != identities:
    known[name] = identities, tf.__internal__.tracking.wrap(parts)
  return known[name][1]


def _keras2_children(layer: Any, shown: Any) -> dict[str, Any]:
  children: dict[str, Any] = {}
  for weight in (*layer._trainable_variables, *layer._non_trainable_variables):
    name = vars(weight)["_name"]
    if name in children or shown.get(name, weight) is not weight:
      name = f"{name}_{len(children)}"
    children[name] = weight
  depthwise = (keras.layers.DepthwiseConv1D, keras.layers.DepthwiseConv2D)
  if isinstance(layer, depthwise) and "kernel" in children:
    children["depthwise_kernel"] = children["kernel"]
  if isinstance(layer, (keras.Sequential, keras_internals.Functional)):
    with_weights = (part for part in layer.layers if part.weights)
    for index, part in enumerate(with_weights):
      children[f"layer_with_weights-{index}"] = part
  for name, value in vars(layer).items():
    is_hidden = name in REGISTERS or name.startswith("_self_")
    parts = None if is_hidden or name in shown else _stateful_parts(value)
    if isinstance(parts, dict):
      children.setdefault(name, _tracked(layer, name, parts))
  return children


def install() -> None:
  @patching.around(_Layer, "_trackable_children")
  def _(
    original: Callable[..., Any],
    layer: Any,
    save_type: Any = "checkpoint",
    **options: Any,
  ) -> Any:
    shown = original(layer, save_type, **options)
    if save_type != "checkpoint":
      return shown
    return {**_keras2_children(layer, shown), **shown}
