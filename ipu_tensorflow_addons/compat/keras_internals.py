"""Finds Keras's private modules and attributes, wherever a release has them."""

from __future__ import annotations

import importlib
import re
from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.compat import KERAS_3

# The package that holds Keras's code: `keras`, or `keras.src` since 2.13.
_ROOT = re.split(r"\.(?:engine|models)\.", keras.Model.__module__)[0]

# Where the modules of Keras 2.6 went, by the minor release that moved them.
_MOVES_IN_KERAS_2 = {
  "optimizer_v2": {9: "optimizers.optimizer_v2", 12: "optimizers.legacy"},
  "saving.hdf5_format": {11: "saving.legacy.hdf5_format"},
  "saving.saved_model": {11: "saving.legacy.saved_model"},
}
_MOVES_IN_KERAS_3 = {
  "engine.functional": "models.functional",
  "engine.keras_tensor": "backend.common.keras_tensor",
  "engine.node": "ops.node",
  "saving.hdf5_format": "legacy.saving.legacy_h5_format",
}


def module(name: str) -> Any:
  """Imports a private module of Keras, given its name in 2.6 or in 3."""
  return importlib.import_module(f"{_ROOT}.{_current_name(name)}")


def _current_name(name: str) -> str:
  if KERAS_3:
    return _MOVES_IN_KERAS_3.get(name, name)
  minor = int(tf.__version__.split(".")[1])
  for old, moves in _MOVES_IN_KERAS_2.items():
    places = [place for release, place in moves.items() if release <= minor]
    if name.startswith(old) and places:
      return places[-1] + name[len(old) :]
  return name


Functional = module("engine.functional").Functional
KerasTensor = module("engine.keras_tensor").KerasTensor
Node = module("engine.node").Node

# The class of a layer's weights. Up to Keras 3.6, that is not `keras.Variable`.
Variable = module("backend").Variable if KERAS_3 else tf.Variable

# The base of whatever a node calls.
Operation = keras.Operation if KERAS_3 else keras.layers.Layer


def layer_of(node: Any) -> Layer:
  """Returns the layer or operation that a node of a model's graph calls."""
  return node.operation if KERAS_3 else node.layer


def assigned_arguments(assignment: Any) -> tuple[Any, dict[str, Any]]:
  """Returns the `args` and `kwargs` of the call that a stage is assigned to."""
  nodes = assignment.layer._inbound_nodes
  if not nodes:
    raise ValueError(
      f"Keras has not recorded the arguments of {assignment.layer.name}. Use a "
      "functional or Sequential model that has a keras.Input."
    )
  node = nodes[getattr(assignment, "node_index", 0)]
  if KERAS_3:
    return node.arguments.args, node.arguments.kwargs
  return node.call_args, node.call_kwargs


def is_subclassed(model: Model) -> bool:
  """Returns whether a model has a `call` of its own in place of a graph."""
  return not isinstance(model, (keras.Sequential, Functional))


def graph_inputs(model: Model) -> Nest:
  """Returns the nest of a model's symbolic inputs, or None if it has none."""
  if KERAS_3 and isinstance(model, keras.Sequential):
    model = model._functional
  return getattr(model, "_inputs_struct" if KERAS_3 else "_nested_inputs", None)


def input_specs(model: Model) -> Nest:
  """Returns the specs of what a model was built for, or None if it was not."""
  if KERAS_3:
    shapes = next(iter((model._build_shapes_dict or {}).values()), None)
  elif model._saved_model_inputs_spec is not None:
    return model._saved_model_inputs_spec
  else:
    shapes = model._build_input_shape

  def specs(shape: Nest) -> Nest:
    if isinstance(shape, dict):
      return {key: specs(part) for key, part in shape.items()}
    if all(size is None or isinstance(size, int) for size in shape):
      return tf.TensorSpec(list(shape))
    return [specs(part) for part in shape]

  return None if shapes is None else specs(shapes)
