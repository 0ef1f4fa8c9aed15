"""A Keras 3 layer that calls a TensorFlow function, as Keras 2's could."""

from __future__ import annotations

from typing import Any, Callable, Mapping, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import (
  keras_internals,
  pure_functions,
  tf_internals,
)

# Stands for one of the model's tensors among a call's arguments.
_TENSOR = "<tensor>"


# Saved models hold the name `ipu_model>TensorFlowOp`, so it can never change.
@keras.utils.register_keras_serializable("ipu_model")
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
    args, kwargs = self.arguments_for(tensors)
    return self.function(*args, **kwargs)

  @property
  def function(self) -> Callable[..., Any]:
    return self._function_and_arguments()[0]

  def arguments_for(self, tensors: Sequence[Any]) -> _typing.Nest:
    """Returns the function's `[args, kwargs]`, with these tensors in place."""
    _, arguments = self._function_and_arguments()
    remaining = iter(tensors)
    return tf.nest.map_structure(
      lambda x: next(remaining) if isinstance(x, str) and x == _TENSOR else x,
      arguments,
    )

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
    arguments = keras.utils.deserialize_keras_object(config["arguments"])
    return cls(**{**config, "arguments": arguments})


def _storable(argument: Any) -> Any:
  """Returns what a `TensorFlowOp` keeps of one of a call's arguments."""
  if isinstance(argument, keras.KerasTensor):
    return _TENSOR
  return argument.name if isinstance(argument, tf.DType) else argument


def call_as_layer(
  function: Callable[..., Any] | str,
  args: Sequence[Any],
  kwargs: Mapping[str, Any],
  name: str | None = None,
) -> _typing.Nest:
  """Calls a function, as a new layer, on arguments with symbolic tensors."""
  arguments = [list(args), dict(kwargs)]
  leaves = tf.nest.flatten(arguments)
  stored = tf.nest.map_structure(_storable, arguments)
  layer = TensorFlowOp(function, stored, name=name)
  return layer([x for x in leaves if isinstance(x, keras.KerasTensor)])
