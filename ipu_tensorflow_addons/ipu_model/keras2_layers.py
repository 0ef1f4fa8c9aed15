"""Has Keras 3 accept the layers that programs for 2.6 define."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import keras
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


def _variables_in(value: Any) -> Iterator[tf.Variable]:
  if isinstance(value, tf.Variable):
    yield value
  elif isinstance(value, (dict, list, tuple)):
    for item in value.values() if isinstance(value, dict) else value:
      yield from _variables_in(item)


def _adopt(layer: Any, name: str, value: Any) -> None:
  for variable in _variables_in(value):
    if all(weight.value is not variable for weight in layer.weights):
      layer._track_variable(
        keras.Variable(
          variable, trainable=variable.trainable, autocast=False, name=name
        )
      )


def _accept_plain_variables() -> None:
  """Keras 3 would neither train nor save a `tf.Variable`."""

  @patching.around(_Layer, "__setattr__")
  def _(original: _Original, layer: Any, name: str, value: Any) -> None:
    original(layer, name, value)
    if not patching.called_by_library(2):
      _adopt(layer, name, value)


def _accept_initial_weights() -> None:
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
      vars(layer)["_keras2_weights"] = weights

  @patching.around(_Layer, "_post_build")
  def _(original: _Original, layer: Any) -> None:
    original(layer)
    if "_keras2_weights" in vars(layer):
      with tf.init_scope():
        layer.set_weights(vars(layer).pop("_keras2_weights"))


def install() -> None:
  _accept_tensor_shapes()
  _accept_plain_variables()
  _accept_initial_weights()
