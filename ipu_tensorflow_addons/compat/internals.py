"""The private parts of Keras that describe a model's graph."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3

if KERAS_3:
  from keras.src.models.functional import Functional
  from keras.src.ops.node import Node
else:
  from keras.engine.functional import Functional
  from keras.engine.node import Node

__all__ = ["Functional", "Node", "Operation", "input_specs", "layer_of"]

# The base of whatever a node calls.
Operation = keras.Operation if KERAS_3 else keras.layers.Layer


def layer_of(node: Any) -> Any:
  return node.operation if KERAS_3 else node.layer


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
