"""The sizes and kinds of the calls in a Keras model."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import keras_internals, stages
from ipu_tensorflow_addons.planning.estimation import layer_types, profiles


def prepend_batchsize(shape: Any, batch_size: int) -> Any:
  """Replaces a leading None. Any other shape is returned as it is."""
  if len(shape) and shape[0] is None:
    return type(shape)([batch_size, *shape[1:]])
  return shape


def tf_tensor_size(x: Any, batch_size: int) -> int:
  """Returns a tensor's bytes."""
  sizes = list(prepend_batchsize(x.shape, batch_size))
  if None in sizes:
    raise ValueError(f"Only the first size may be unknown, not {x.shape}.")
  return math.prod(sizes) * tf.as_dtype(x.dtype).size


def tf_nested_map_structure_tensor(
  tensor_func: Callable[[Any], Any], struct: Nest
) -> Nest:
  """Maps the symbolic Keras tensors in a nest, and keeps its other leaves."""
  return tf.nest.map_structure(
    lambda x: (
      tensor_func(x) if isinstance(x, keras_internals.KerasTensor) else x
    ),
    struct,
  )


def tf_nested_map_structure_all_tensor(
  tensor_func: Callable[[Any], Any], struct: Nest
) -> Nest:
  """Maps each leaf that has a `shape` and a `dtype`, and keeps the others."""
  return tf.nest.map_structure(
    lambda x: tensor_func(x) if layer_types.is_tensor_like(x) else x, struct
  )


def parse_model_intermediate(
  model: Model, batch_size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
  """Returns the bytes that pass by, reach and leave each call of a layer."""
  layers = profiles.estimate(model, batch_size)["layerInfo"]
  memories: Any = [layer["memory"] for layer in layers]
  carried, inputs, outputs = (
    np.array([memory[key] for memory in memories], np.int64)
    for key in ("curCarryOver", "inputs", "outputs")
  )
  return carried, inputs, outputs


def get_assignment_layer_type(
  assignment: stages.Assignment, batch_size: int
) -> str:
  """Returns a text that is equal for equivalent calls.

  Args:
    assignment: An item of `model.get_pipeline_stage_assignment()`, for a layer
      of a functional or Sequential model.
    batch_size: It replaces an unknown first size.
  """
  arguments = keras_internals.assigned_arguments(assignment)
  return layer_types.describe(assignment.layer, arguments, batch_size)
