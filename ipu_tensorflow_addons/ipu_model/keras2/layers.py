"""Has Keras 3 accept the layers that programs for 2.6 define."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.ipu_model import patching

_Original = Callable[..., Any]
_Layer = keras.layers.Layer


class _Shape(tuple):
  """Keras 3's kind of shape, with the most used parts of a `TensorShape`."""

  rank = ndims = property(len)

  def as_list(self) -> list[int | None]:
    return list(self)

  def __getitem__(self, index: Any) -> Any:
    part = super().__getitem__(index)
    return _Shape(part) if isinstance(index, slice) else part


def _with_lists(shape: Any) -> Any:
  # A saved model's shapes come back as lists.
  if isinstance(shape, (list, tuple)) and all(
    size is None or isinstance(size, int) for size in shape
  ):
    return _Shape(shape)
  if type(shape) in (list, tuple):
    return type(shape)(map(_with_lists, shape))
  if isinstance(shape, dict):
    return {key: _with_lists(value) for key, value in shape.items()}
  return shape


def _accept_tensor_shapes() -> None:
  def build(original: _Original, layer: Any, *args: Any, **kwargs: Any) -> Any:
    with tf.init_scope():  # As in Keras 2, so that it can make a `tf.Variable`.
      return original(layer, *map(_with_lists, args), **_with_lists(kwargs))

  def wrap_build(cls: Any) -> None:
    if "build" in vars(cls) and patching.is_overridden(cls, "build"):
      patching.around(cls, "build")(build)
      # Keras would copy it, `self` and all, to its wrapper of the bound method.
      del cls.build.__signature__

  def shape(tensor: Any) -> Any:
    sizes = tensor._shape
    return sizes if patching.called_by_library(1) else _with_lists(sizes)

  patching.on_subclass(_Layer, wrap_build)
  keras.KerasTensor.shape = property(shape)


def assign(variable: Any, value: Any) -> None:
  """Sets a variable at once, even while Keras 3 builds a model symbolically.

  There `variable.assign` has no lasting effect, and a new variable has no
  storage until the build ends.
  """
  with tf.init_scope():
    tensor = tf.cast(value, variable.dtype)
    if isinstance(variable, tf.Variable):
      variable.assign(tensor)
    elif variable._value is None:
      variable._initializer = lambda shape, dtype: tensor
    else:
      variable._value.assign(tensor)


def after_build(layer: Any, action: Callable[[Any], Any]) -> None:
  """Calls `action(layer)` once, when the layer has made its weights."""
  actions = vars(layer).setdefault("_keras2_after_build", [])
  if action not in actions:
    actions.append(action)


def _variables_in(value: Any) -> Iterator[tf.Variable]:
  if isinstance(value, tf.Variable):
    yield value
  elif isinstance(value, tf.Module):
    yield from value.variables
  elif isinstance(value, (dict, list, tuple)):
    for item in value.values() if isinstance(value, dict) else value:
      yield from _variables_in(item)


def _wrapped(name: str, value: Any, known: Any) -> Iterator[keras.Variable]:
  """Yields a Keras variable for each TensorFlow one that `known()` lacks."""
  for variable in _variables_in(value):
    if all(other._value is not variable for other in known()):
      wrapper = keras.Variable(
        variable,
        dtype=variable.dtype.name,
        trainable=variable.trainable,
        autocast=False,
        name=name,
      )
      if wrapper._value is None:  # A symbolic build would copy it later.
        wrapper._deferred_initialize = lambda: None
        wrapper._value = variable
      wrapper._constraint = variable.constraint
      yield wrapper


def _accept_plain_variables() -> None:
  """Keras 3 would not train, save or reset a `tf.Variable`."""

  @patching.around(_Layer, "__setattr__")
  def _(original: _Original, layer: Any, name: str, value: Any) -> None:
    original(layer, name, value)
    if not patching.called_by_library(2):
      for wrapper in _wrapped(name, value, lambda: layer.variables):
        layer._track_variable(wrapper)

  @patching.around(keras.metrics.Metric, "__setattr__")
  def _(original: _Original, metric: Any, name: str, value: Any) -> None:
    original(metric, name, value)
    for wrapper in _wrapped(name, value, lambda: metric.variables):
      metric._tracker.add_to_store("variables", wrapper)


def _accept_initial_weights() -> None:
  def set_weights(layer: Any, values: Any) -> None:
    wanted = [tuple(weight.shape) for weight in layer.weights]
    if wanted != [np.shape(value) for value in values]:
      raise ValueError(
        f"The `weights` of {layer.name} must have the shapes {wanted}, but "
        f"have {[np.shape(value) for value in values]}."
      )
    for weight, value in zip(layer.weights, values):
      assign(weight, value)

  @patching.around(_Layer, "__init__")
  def _(
    original: _Original,
    layer: Any,
    *args: Any,
    weights: Any = None,
    **kwargs: Any,
  ) -> None:
    original(layer, *args, **kwargs)
    if weights is not None:
      after_build(layer, lambda _: set_weights(layer, weights))


def install() -> None:
  @patching.around(_Layer, "_post_build")
  def _(original: _Original, layer: Any) -> None:
    original(layer)
    for action in vars(layer).pop("_keras2_after_build", ()):
      action(layer)

  _accept_tensor_shapes()
  _accept_plain_variables()
  _accept_initial_weights()
