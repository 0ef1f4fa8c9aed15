"""Has inputs, layers and `add_weight` take Keras 2's arguments."""

from __future__ import annotations

from typing import Any, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import (
  KERAS_3,
  building,
  layer_arguments,
  patching,
)
from ipu_tensorflow_addons.ipu_model.keras2 import namespaces

# Keras 2's order of arguments, for the functions where Keras 3 has another.
_INPUT_AFTER_SHAPE = (
  "batch_size",
  "name",
  "dtype",
  "sparse",
  "tensor",
  "ragged",
)
_LAYER_ADD_WEIGHT = (
  "name",
  "shape",
  "dtype",
  "initializer",
  "regularizer",
  "trainable",
  "constraint",
)
_METRIC_ADD_WEIGHT = (
  "name",
  "shape",
  "aggregation",
  "synchronization",
  "initializer",
  "dtype",
)

# Keras 3 takes neither argument, and always behaves as with these values.
_FIXED_FOR_METRICS = {
  "aggregation": tf.VariableAggregation.SUM,
  "synchronization": tf.VariableSynchronization.ON_READ,
}


def as_keywords(
  names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
  """Returns all of a call's arguments by name, given the names in order."""
  positional = dict(zip(names, args))
  if len(args) > len(names) or positional.keys() & kwargs.keys():
    raise TypeError(
      f"Expected each of {', '.join(names)} at most once, but got {args} and "
      f"{kwargs}. Pass them by name."
    )
  return {**positional, **kwargs}


def _starts_with_a_name(args: Sequence[Any]) -> bool:
  return bool(args) and (args[0] is None or isinstance(args[0], str))


@patching.changes("keras.Input", "keras.layers.Input", when=KERAS_3)
def accept_input_arguments() -> None:
  """Keras 2 takes an integer for a shape, and the rest in another order."""

  def make_input(
    original: patching.Function, shape: Any = None, *args: Any, **kwargs: Any
  ) -> keras.KerasTensor:
    kwargs = as_keywords(_INPUT_AFTER_SHAPE, args, kwargs)
    if "batch_input_shape" in kwargs:
      kwargs["batch_shape"] = kwargs.pop("batch_input_shape")
    return original((shape,) if isinstance(shape, int) else shape, **kwargs)

  patching.wrap(keras, "Input", make_input)
  namespaces.update("", Input=keras.Input)
  namespaces.update("layers", Input=keras.Input)


@patching.wraps("keras.layers.InputLayer.__init__", when=KERAS_3)
def accept_batch_input_shape(
  init: patching.Function, layer: keras.Layer, *args: Any, **kwargs: Any
) -> None:
  """Keras 3 has renamed `batch_input_shape` to `batch_shape`."""
  if "batch_input_shape" in kwargs:
    kwargs["batch_shape"] = kwargs.pop("batch_input_shape")
  init(layer, *args, **kwargs)


@patching.wraps("keras.layers.Layer.__init__", when=KERAS_3)
def accept_base_arguments(
  init: patching.Function, layer: keras.Layer, *args: Any, **kwargs: Any
) -> None:
  """Keras 2's layers take `batch_input_shape`, `batch_size` and `weights`."""
  kwargs.pop("fused", None)  # It only chooses between kernels.
  with layer_arguments.from_keras_2(layer, kwargs) as keras_3_kwargs:
    init(layer, *args, **keras_3_kwargs)


@patching.wraps("keras.layers.Layer._post_build", when=KERAS_3)
def set_weights_after_build(
  post_build: patching.Function, layer: keras.Layer
) -> None:
  """Initial `weights`, or a checkpoint's, wait for a layer to be built."""
  post_build(layer)
  building.run_actions(layer)


@patching.wraps("keras.Sequential.add", when=KERAS_3)
def take_input_from_first_layer(
  add: patching.Function,
  model: keras.Sequential,
  layer: keras.Layer,
  *args: Any,
  **kwargs: Any,
) -> None:
  """Keras 2 gives the input the first layer's batch size and dtype.

  Keras 3 would leave the batch size open, and use float32.
  """
  if not model._layers and hasattr(layer, "_input_shape_arg"):
    batch_shape = getattr(
      layer, "_batch_input_shape", (None, *layer._input_shape_arg)
    )
    add(
      model, keras.layers.InputLayer(batch_shape=batch_shape, dtype=layer.dtype)
    )
  add(model, layer, *args, **kwargs)


@patching.wraps("keras.layers.Layer.add_weight", when=KERAS_3)
def accept_name_before_shape(
  add_weight: patching.Function, layer: keras.Layer, *args: Any, **kwargs: Any
) -> keras.Variable:
  """Keras 2 takes a weight's name first, and Keras 3 its shape."""
  if _starts_with_a_name(args):
    args, kwargs = (), as_keywords(_LAYER_ADD_WEIGHT, args, kwargs)
  if kwargs.get("trainable", True) is None:  # Keras 2's default means True.
    kwargs["trainable"] = True
  return add_weight(layer, *args, **kwargs)


@patching.wraps("keras.metrics.Metric.add_weight", when=KERAS_3)
def accept_metric_weight_arguments(
  add_weight: patching.Function, metric: keras.Metric, *args: Any, **kwargs: Any
) -> keras.Variable:
  """Keras 2 takes the name first, and also how replicas share the weight."""
  if _starts_with_a_name(args):
    args, kwargs = (), as_keywords(_METRIC_ADD_WEIGHT, args, kwargs)
  for name, value in _FIXED_FOR_METRICS.items():
    if kwargs.pop(name, value) != value:
      raise ValueError(f"On Keras 3, a metric's `{name}` must be {value}.")
  return add_weight(metric, *args, **kwargs)
