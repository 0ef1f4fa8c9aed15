"""Lets TensorFlow's functions take a Keras 3 functional model's tensors.

As in Keras 2, each such call becomes a layer of the model.
"""

from __future__ import annotations

from typing import Any, Callable, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import (
  KERAS_3,
  keras_internals,
  patching,
  pure_functions,
  tf_internals,
)

# Stands for one of the model's tensors among a call's arguments.
_TENSOR = "<tensor>"


# Saved models hold the name `ipu_model>TensorFlowOp`, so it can never change.
@keras.saving.register_keras_serializable("ipu_model")
class TensorFlowOp(keras.layers.Layer):
  """A call of a TensorFlow function, whose tensors are the layer's inputs.

  Args:
    function: The function, or its name within `tf`, such as "nn.relu".
    arguments: `[args, kwargs]`, with "<tensor>" in place of each input.
    **kwargs: For Keras's `Layer`.
  """

  def __init__(
    self,
    function: Callable[..., Any] | str,
    arguments: _typing.Nest,
    **kwargs: Any,
  ) -> None:
    super().__init__(autocast=False, **kwargs)
    if isinstance(function, str):
      function = tf_internals.tf_export.get_symbol_from_name(function)
    # In a closure, Keras does not wrap the lists and dictionaries.
    self._function_and_arguments: Any = lambda: (function, arguments)

  def call(self, tensors: Sequence[tf.Tensor]) -> _typing.Nest:
    function, arguments = self._function_and_arguments()
    remaining = iter(tensors)
    args, kwargs = tf.nest.map_structure(
      lambda x: next(remaining) if isinstance(x, str) and x == _TENSOR else x,
      arguments,
    )
    return function(*args, **kwargs)

  def get_config(self) -> _typing.Config:
    function, arguments = self._function_and_arguments()
    name = tf_internals.tf_export.get_canonical_name_for_symbol(
      function, add_prefix_to_v1_names=True
    )
    if name is None:
      raise ValueError(
        f"{function} is not public in TensorFlow, so a model that calls it "
        "cannot be saved. Call it inside a layer."
      )
    return {"name": self.name, "function": name, "arguments": arguments}

  @classmethod
  def from_config(cls, config: _typing.Config) -> TensorFlowOp:
    """Makes the layer. In safe mode, its function may only compute."""
    function = config["function"]
    serialization = keras_internals.module("saving.serialization_lib")
    is_trusted = serialization.in_safe_mode() is False  # It can also be None.
    if not (is_trusted or pure_functions.is_pure_function(function)):
      raise ValueError(
        f"The layer {config.get('name')!r} calls tf.{function}, which may do "
        "more than compute. If you trust the file, load it with "
        "safe_mode=False."
      )
    arguments = keras.saving.deserialize_keras_object(config["arguments"])
    return cls(**{**config, "arguments": arguments})


def _storable(argument: Any) -> Any:
  """Returns what a `TensorFlowOp` keeps of one of a call's arguments."""
  if isinstance(argument, keras.KerasTensor):
    return _TENSOR
  return argument.name if isinstance(argument, tf.DType) else argument


@patching.changes("tf_internals.dispatch.GlobalOpDispatcher", when=KERAS_3)
def turn_calls_into_layers() -> None:
  """Keras 2 lets TensorFlow's functions take a functional model's tensors."""

  # TensorFlow offers it each call whose arguments a function has refused.
  class Dispatcher(tf_internals.dispatch.GlobalOpDispatcher):
    def handle(
      self, op: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> _typing.Nest:
      arguments = [list(args), dict(kwargs)]
      leaves = tf.nest.flatten(arguments)
      tensors = [x for x in leaves if isinstance(x, keras.KerasTensor)]
      if not tensors:
        return self.NOT_SUPPORTED
      layer = TensorFlowOp(op, tf.nest.map_structure(_storable, arguments))
      return layer(tensors)

  Dispatcher().register()
