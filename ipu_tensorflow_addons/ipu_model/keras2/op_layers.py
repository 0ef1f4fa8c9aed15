"""Lets TensorFlow's functions take a Keras 3 functional model's tensors."""

from __future__ import annotations

from typing import Any, Callable

import keras
import tensorflow as tf
from tensorflow.python.util import dispatch, tf_export

from ipu_tensorflow_addons.compat import keras_internals, pure_functions

# Stands for one of the model's tensors among a call's arguments.
_TENSOR = "<tensor>"


@keras.saving.register_keras_serializable("ipu_model")
class TensorFlowOp(keras.layers.Layer):
  """A call of a TensorFlow function, whose tensors are the layer's inputs."""

  def __init__(self, function: Any, arguments: Any, **kwargs: Any) -> None:
    super().__init__(autocast=False, **kwargs)
    if isinstance(function, str):
      function = tf_export.get_symbol_from_name(function)
    # In a closure, Keras does not wrap the lists and dictionaries.
    self._parts = lambda: (function, arguments)

  def call(self, tensors: Any) -> Any:
    (function, arguments), remaining = self._parts(), iter(tensors)
    args, kwargs = tf.nest.map_structure(
      lambda x: next(remaining) if isinstance(x, str) and x == _TENSOR else x,
      arguments,
    )
    return function(*args, **kwargs)

  def get_config(self) -> dict[str, Any]:
    function, arguments = self._parts()
    name = tf_export.get_canonical_name_for_symbol(
      function, add_prefix_to_v1_names=True
    )
    if name is None:
      raise ValueError(
        f"{function} is not public in TensorFlow, so a model that calls it "
        "cannot be saved. Call it inside a layer."
      )
    return {"name": self.name, "function": name, "arguments": arguments}

  @classmethod
  def from_config(cls, config: dict[str, Any]) -> TensorFlowOp:
    function = config["function"]
    safe_mode = keras_internals.module(
      "saving.serialization_lib"
    ).in_safe_mode()
    if safe_mode is not False and not pure_functions.is_pure_function(function):
      raise ValueError(
        f"The layer {config.get('name')!r} calls tf.{function}, which may do "
        "more than compute. If you trust the file, load it with "
        "safe_mode=False."
      )
    arguments = keras.saving.deserialize_keras_object(config["arguments"])
    return cls(**{**config, "arguments": arguments})


def _as_argument(value: Any) -> Any:
  if isinstance(value, keras.KerasTensor):
    return _TENSOR
  return value.name if isinstance(value, tf.DType) else value


class _Dispatcher(dispatch.GlobalOpDispatcher):
  def handle(self, op: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    arguments = [list(args), dict(kwargs)]
    tensors = [
      x for x in tf.nest.flatten(arguments) if isinstance(x, keras.KerasTensor)
    ]
    if not tensors:
      return self.NOT_SUPPORTED
    layer = TensorFlowOp(op, tf.nest.map_structure(_as_argument, arguments))
    return layer(tensors)


def install() -> None:
  _Dispatcher().register()
