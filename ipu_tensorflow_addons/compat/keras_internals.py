"""The private parts of Keras that the IPU model and the planner need."""

from __future__ import annotations

import importlib
from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3

# Keras 2.13 moved its code into `src`.
_ROOT = "keras.src" if ".src." in keras.Model.__module__ else "keras"
# Where later releases of Keras 2 put what 2.6 had, and the first to do so.
_MOVES = {
  "optimizer_v2": {9: "optimizers.optimizer_v2", 12: "optimizers.legacy"},
  "saving.saved_model": {11: "saving.legacy.saved_model"},
}


def module(name: str) -> Any:
  """Imports a private module of Keras, given its name in 2.6 or in 3."""
  minor = int(tf.__version__.split(".")[1])
  for old, places in _MOVES.items():
    reached = [place for first, place in places.items() if first <= minor]
    if name.startswith(old) and reached:
      name = reached[-1] + name[len(old) :]
  return importlib.import_module(f"{_ROOT}.{name}")


Functional = module(
  "models.functional" if KERAS_3 else "engine.functional"
).Functional
Node = module("ops.node" if KERAS_3 else "engine.node").Node
KerasTensor = (keras if KERAS_3 else module("engine.keras_tensor")).KerasTensor

# The base of whatever a node calls.
Operation = keras.Operation if KERAS_3 else keras.layers.Layer


def layer_of(node: Any) -> Any:
  return node.operation if KERAS_3 else node.layer


def assigned_arguments(assignment: Any) -> tuple[Any, dict[str, Any]]:
  """Returns those of the call that a pipeline stage assignment stands for."""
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


def is_subclassed(model: Any) -> bool:
  return not isinstance(model, (keras.Sequential, Functional))


def graph_inputs(model: Any) -> Any:
  """Returns the nest of a model's symbolic inputs, or None if it has none."""
  if KERAS_3 and isinstance(model, keras.Sequential):
    model = model._functional
  return getattr(model, "_inputs_struct" if KERAS_3 else "_nested_inputs", None)


def input_specs(model: Any) -> Any:
  """Returns the specs of what a model was built for, or None if it was not."""
  if KERAS_3:
    shapes = next(iter((model._build_shapes_dict or {}).values()), None)
  elif model._saved_model_inputs_spec is not None:
    return model._saved_model_inputs_spec
  else:
    shapes = model._build_input_shape

  def specs(shape: Any) -> Any:
    if isinstance(shape, dict):
      return {key: specs(part) for key, part in shape.items()}
    if all(size is None or isinstance(size, int) for size in shape):
      return tf.TensorSpec(list(shape))
    return [specs(part) for part in shape]

  return None if shapes is None else specs(shapes)
