"""Answers questions about Keras 3's graphs of symbolic tensors."""

from __future__ import annotations

import collections
from typing import Any

import keras

from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.migration.stock import masks
from ipu_tensorflow_addons.migration.stock.masks import Tensor


def shared_between_models(model: Layer) -> set[int]:
  """Returns the ids of the layers that more than one model holds."""
  counts = collections.Counter(
    id(layer)
    for part in model._flatten_layers()
    if is_graph(part)
    for layer in part.layers
  )
  return {key for key, count in counts.items() if count > 1}


def names_in(model: Layer) -> set[str]:
  """Returns the names of a model's layers, and of their classes."""
  return {
    name for x in model._flatten_layers() for name in (x.name, type(x).__name__)
  }


def is_graph(layer: Layer) -> bool:
  return isinstance(layer, keras.Model) and not keras_internals.is_subclassed(
    layer
  )


def makes_masks(model: Model) -> bool:
  makers = (keras.layers.Masking, layers.EffectiveTransformer)
  return any(
    isinstance(x, makers) or getattr(x, "mask_zero", False)
    for x in model._flatten_layers()
  )


def input_like(x: Tensor) -> Tensor:
  origin = x._keras_history.operation
  name = origin.name if isinstance(origin, keras.layers.InputLayer) else None
  return keras.Input(
    batch_shape=x.shape, dtype=x.dtype, sparse=x.sparse, name=name
  )


def inputs_for(layer: Layer) -> Nest:
  """Returns symbolic inputs like those that a layer was built for.

  Their leading sizes are left open, unless the layer's weights depend on them.
  """
  shapes = next(iter((layer._build_shapes_dict or {}).values()), None)
  if shapes is None:
    return keras.Input((None,))  # It has no `build`, so it takes any shape.
  is_list = isinstance(shapes[0], (list, tuple))
  has_open_length = isinstance(
    layer, (layers.LSTM, layers.GRU, layers.EffectiveTransformer)
  )

  def symbolic(shape: Any) -> Tensor:
    shape = list(shape)
    if not getattr(layer, "stateful", False):
      open_axes = 2 if has_open_length and len(shape) == 3 else 1
      shape[:open_axes] = [None] * open_axes
    return keras.Input(
      batch_shape=shape,
      dtype=layer.compute_dtype if len(shape) > 1 else "float32",
    )

  return [symbolic(shape) for shape in shapes] if is_list else symbolic(shapes)


def layer_that_made(x: Tensor) -> Any:
  return x._keras_history.operation


def not_an_input(x: Tensor) -> Tensor:
  if isinstance(layer_that_made(x), keras.layers.InputLayer):
    return keras.layers.Identity(dtype=x.dtype)(x)
  return x


def chain_between(first: Tensor, last: Nest) -> list[Layer] | None:
  """Returns the layers between two tensors, if each feeds only the next."""
  chain: list[Layer] = []
  while last is not first:
    if not isinstance(last, Tensor):
      return None
    layer, index, _ = last._keras_history
    node = layer._inbound_nodes[index]
    x, *others = node.input_tensors
    is_plain = isinstance(layer, keras.Layer) and len(node.outputs) == 1
    if not is_plain or any(other is not masks.of(x) for other in others):
      return None
    chain.append(layer)
    last = x
  return chain[::-1] or None


def new_model(inputs: Nest, outputs: Nest, name: str) -> Model:
  """Returns a functional model, whose operations give way to layers' names."""
  pending, seen, operations = keras.tree.flatten(outputs), set(), {}
  while pending:
    operation, index, _ = pending.pop()._keras_history
    if (id(operation), index) not in seen:
      seen.add((id(operation), index))
      operations[id(operation)] = operation
      pending += operation._inbound_nodes[index].input_tensors
  taken = {x.name for x in operations.values() if isinstance(x, keras.Layer)}
  for operation in operations.values():
    while not isinstance(operation, keras.Layer) and operation.name in taken:
      operation.name += "_"
  return keras.Model(inputs, outputs, name=name)
