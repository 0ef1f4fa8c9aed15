"""Finds a Keras 3 layer's parts, under the names that Keras 2 gives them.

A checkpoint holds what TensorFlow can reach from a model. Keras 3 shows it no
layer that is in a list or a dictionary, and no weight that is not an attribute,
so those would be left out in silence.
"""

from __future__ import annotations

from typing import Any, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import (
  keras_internals,
  tf_internals,
)
from ipu_tensorflow_addons.compat.keras2 import side_table

# These attributes list, by position, what their owner also has by name.
POSITIONAL_LISTS = (
  "_compiled_trainable_state",
  "_layers",
  "_metrics",
  "_non_trainable_variables",
  "_operations_by_depth",
  "_trainable_variables",
  "_variables",
)

_STATEFUL = (
  keras.layers.Layer,
  keras_internals.Variable,
  tf.Module,
  tf.Variable,
)
_DEPTHWISE = (keras.layers.DepthwiseConv1D, keras.layers.DepthwiseConv2D)

# TensorFlow asks for a layer's parts several times in one save, and expects the
# same objects. They are kept here because Keras would save an attribute.
_containers: side_table.SideTable[dict[str, Any]] = side_table.SideTable()


def children(
  layer: keras.Layer,
  shown: dict[str, Any],
  order: Sequence[keras.Layer] | None = None,
) -> dict[str, Any]:
  """Returns a layer's parts by name.

  Args:
    layer: Any layer or model.
    shown: The parts that Keras 3 shows by itself.
    order: A graph model's layers as Keras 2 ordered them, if that is known.
  """
  parts = _weights_by_name(layer, shown)
  for name, value in vars(layer).items():
    if name in POSITIONAL_LISTS or name.startswith("_self_") or name in shown:
      continue
    nested = _stateful_parts(value)
    if isinstance(nested, dict):
      parts.setdefault(name, _container(layer, name, nested))
  return {**parts, **shown, **_numbered_layers(layer, order)}


def _weights_by_name(
  layer: keras.Layer, shown: dict[str, Any]
) -> dict[str, keras.Variable]:
  """Returns a layer's own weights, by names that do not clash with `shown`."""
  weights: dict[str, keras.Variable] = {}
  for weight in (*layer._trainable_variables, *layer._non_trainable_variables):
    name = weight.path.rpartition("/")[-1]
    if name in weights or shown.get(name, weight) is not weight:
      name = f"{name}_{len(weights)}"
    weights[name] = weight
  if isinstance(layer, _DEPTHWISE) and "kernel" in weights:
    weights["depthwise_kernel"] = weights["kernel"]
  return weights


def _numbered_layers(
  layer: keras.Layer, order: Sequence[keras.Layer] | None
) -> dict[str, keras.Layer]:
  """Returns a graph model's layers that have weights, by Keras 2's names."""
  if not isinstance(layer, (keras.Sequential, keras_internals.Functional)):
    return {}
  with_weights = [part for part in order or layer.layers if part.weights]
  return {
    f"layer_with_weights-{index}": part
    for index, part in enumerate(with_weights)
  }


def _stateful_parts(value: _typing.Nest) -> _typing.Nest:
  """Returns a nest's layers and variables, or None if it has none.

  Each list, tuple or dictionary becomes a dictionary whose keys are strings.
  """
  if isinstance(value, _STATEFUL):
    return value
  if not isinstance(value, (dict, list, tuple)):
    return None
  items = value.items() if isinstance(value, dict) else enumerate(value)
  parts = {str(key): _stateful_parts(item) for key, item in items}
  return {key: part for key, part in parts.items() if part is not None} or None


def _container(layer: keras.Layer, name: str, parts: dict[str, Any]) -> Any:
  """Returns a trackable that holds `parts`: the same one until they change."""
  known = _containers.setdefault(layer, {})
  identities = tf.nest.map_structure(id, parts)
  known_identities, container = known.get(name, (None, None))
  if identities != known_identities:
    container = tf_internals.wrap_for_tracking(parts)
    known[name] = identities, container
  return container
