"""Gives Keras 3's layers, models and weights the attributes of Keras 2.6's."""

from __future__ import annotations

import functools
from typing import Any, Callable

import keras
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching


class _Default:
  """A property that an instance can replace with its own value."""

  def __init__(self, compute: Callable[[Any], Any]) -> None:
    self._compute = compute

  def __get__(self, instance: Any, owner: type) -> Any:
    return self if instance is None else self._compute(instance)


def _shapes(tensors: Nest) -> Nest:
  return keras.tree.map_structure(lambda x: x.shape, tensors)


def _shapes_of(layer: Any, role: str) -> Nest:
  """Returns the shapes of a layer's "input" or "output"."""
  try:
    return _shapes(getattr(layer, role))
  except ValueError as error:  # Early releases raise what `hasattr` lets by.
    raise AttributeError(str(error)) from None


class _Keras2Layer:
  """The members that Keras 3's layers lack."""

  dynamic = stateful = False
  input_shape = _Default(lambda layer: _shapes_of(layer, "input"))
  output_shape = _Default(lambda layer: _shapes_of(layer, "output"))
  submodules = _Default(lambda layer: tuple(layer._flatten_layers(False)))

  def add_update(self: Any, updates: Nest, inputs: Any = None) -> None:
    """Runs those that are functions, if it is trainable. The rest have run."""
    for update in tf.nest.flatten(updates):
      if callable(update) and self.trainable:
        update()

  def apply(self: Any, inputs: Nest, *args: Any, **kwargs: Any) -> Nest:
    return self(inputs, *args, **kwargs)

  def get_input_at(self: Any, node_index: int) -> Nest:
    return self._get_node_attribute_at_index(
      node_index, "input_tensors", "input"
    )

  def get_output_at(self: Any, node_index: int) -> Nest:
    return self._get_node_attribute_at_index(
      node_index, "output_tensors", "output"
    )

  def get_input_shape_at(self, node_index: int) -> Nest:
    return _shapes(self.get_input_at(node_index))

  def get_output_shape_at(self, node_index: int) -> Nest:
    return _shapes(self.get_output_at(node_index))


@patching.changes("keras.layers.Layer", when=KERAS_3)
def add_layer_attributes() -> None:
  """Keras 2's layers have `output_shape`, `get_input_at` and the like."""
  for name, member in vars(_Keras2Layer).items():
    if not name.startswith("__"):
      setattr(keras.layers.Layer, name, member)


@patching.adds("keras.Model.fit_generator", when=KERAS_3)
def fit_generator(
  model: keras.Model,
  generator: Any,
  steps_per_epoch: int | None = None,
  epochs: int = 1,
  **kwargs: Any,
) -> Any:
  """Keras 2 has this older form of `fit`."""
  return model.fit(
    generator, steps_per_epoch=steps_per_epoch, epochs=epochs, **kwargs
  )


@patching.adds("keras.Model.evaluate_generator", when=KERAS_3)
def evaluate_generator(
  model: keras.Model, generator: Any, steps: int | None = None, **kwargs: Any
) -> Any:
  """Keras 2 has this older form of `evaluate`."""
  return model.evaluate(generator, steps=steps, **{"verbose": 0, **kwargs})


@patching.adds("keras.Model.predict_generator", when=KERAS_3)
def predict_generator(
  model: keras.Model, generator: Any, steps: int | None = None, **kwargs: Any
) -> Any:
  """Keras 2 has this older form of `predict`."""
  return model.predict(generator, steps=steps, **{"verbose": 0, **kwargs})


class _DTypeName(str):
  """The name of a dtype, which has the attributes of TensorFlow's dtype."""

  def __getattr__(self, name: str) -> Any:
    if name.startswith("_"):
      raise AttributeError(name)
    return getattr(tf.as_dtype(str(self)), name)

  def __reduce__(self) -> tuple[Any, ...]:
    return str, (str(self),)


@patching.changes("keras.src.backend:Variable.dtype", when=KERAS_3)
def give_dtypes_their_attributes() -> None:
  """Programs read `size`, `base_dtype` and the like on a weight's `dtype`."""
  name_of, rich = (
    keras_internals.Variable.dtype.fget,
    functools.lru_cache(None)(_DTypeName),
  )
  keras_internals.Variable.dtype = property(
    lambda variable: rich(name_of(variable))
  )


@patching.wraps("tensorflow.GradientTape.watch", when=KERAS_3)
def watch_weights(
  watch: patching.Function, tape: tf.GradientTape, tensor: Nest
) -> None:
  """In Keras 2 a weight is a `tf.Variable`, which a tape can watch."""
  for x in tf.nest.flatten(tensor):
    watch(tape, x._value if isinstance(x, keras_internals.Variable) else x)
