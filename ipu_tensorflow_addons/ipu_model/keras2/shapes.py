"""Gives programs shapes that they can use as a `tf.TensorShape`.

Keras 2's shapes are TensorFlow's, and Keras 3's are plain tuples.
"""

from __future__ import annotations

from typing import Any, Iterable

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching

_tree = keras_internals.module("tree")

# The layers that these packages define are written for Keras 3 already.
WRITTEN_FOR_KERAS_3 = ("keras.", "ipu_tensorflow_addons.keras.")


@_tree.register_tree_node_class
class Shape(tuple):
  """A tuple with the most used parts of a `tf.TensorShape`."""

  @property
  def rank(self) -> int:
    return len(self)

  ndims = rank

  def as_list(self) -> list[int | None]:
    return list(self)

  def __getitem__(self, index: Any) -> Any:
    part = super().__getitem__(index)
    return Shape(part) if isinstance(index, slice) else part

  def __reduce__(self) -> tuple[type, tuple[object]]:
    return tuple, (list(self),)  # So a pickle loads without this package.

  # With these two, `keras.tree` looks inside a Shape as it does any tuple.

  def tree_flatten(self) -> tuple[list[int | None], None]:
    return list(self), None

  @classmethod
  def tree_unflatten(cls, metadata: None, sizes: Iterable[Any]) -> Shape:
    return cls(sizes)


def _as_shapes(nest: _typing.Nest) -> _typing.Nest:
  """Returns a nest with a `Shape` in place of each sequence of sizes."""
  # The shapes of a model that was loaded are lists.
  if isinstance(nest, (list, tuple)) and all(
    size is None or isinstance(size, int) for size in nest
  ):
    return Shape(nest)
  if type(nest) in (list, tuple):
    return type(nest)(map(_as_shapes, nest))
  if isinstance(nest, dict):
    return {key: _as_shapes(value) for key, value in nest.items()}
  return nest


@patching.changes("keras.KerasTensor.shape", when=KERAS_3)
def give_symbolic_tensors_tensor_shapes() -> None:
  """Programs call `as_list` on the shapes of a functional model's tensors."""
  as_tuple = keras.KerasTensor.shape
  keras.KerasTensor.shape = as_tuple.getter(
    lambda tensor: _as_shapes(as_tuple.fget(tensor))
  )


@patching.changes(
  "keras.src.engine.functional:Functional.input_shape",
  "keras.src.engine.functional:Functional.output_shape",
  when=KERAS_3,
)
def keep_shapes_of_models_plain() -> None:
  """A model's own shapes are plain tuples, in Keras 2 as in Keras 3."""
  for name in ("input_shape", "output_shape"):
    stock = getattr(keras_internals.Functional, name)
    setattr(keras_internals.Functional, name, _with_tuples(stock))


def _with_tuples(shapes: Any) -> property:
  """Returns a property like `shapes`, with a tuple in place of each `Shape`."""
  return shapes.getter(
    lambda model: keras.tree.map_shape_structure(tuple, shapes.fget(model))
  )


@patching.changes("keras.layers.Layer.build", when=KERAS_3)
def build_as_in_keras_2() -> None:
  """A program's `build` expects a `TensorShape`, and to run outside graphs.

  Only there can it make a `tf.Variable`.
  """

  def build(
    original: patching.Function, layer: keras.Layer, *args: Any, **kwargs: Any
  ) -> Any:
    with tf.init_scope():
      return original(layer, *map(_as_shapes, args), **_as_shapes(kwargs))

  def wrap_build(cls: Any) -> None:
    if "build" in vars(cls) and not cls.__module__.startswith(
      WRITTEN_FOR_KERAS_3
    ):
      patching.wrap(cls, "build", build)

  patching.on_subclass(keras.layers.Layer, wrap_build)
