"""Has Keras 3 and today's TensorFlow accept what programs for 2.6 write."""

from __future__ import annotations

import random
import types
from typing import Any, Callable

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import keras_internals, v1
from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.keras2 import (
  hooks,
  metrics,
  op_layers,
  optimizers,
  saving,
)
from ipu_tensorflow_addons.ipu_model.keras2 import layers as keras2_layers
from ipu_tensorflow_addons.ipu_model.keras2.moved_names import namespaces

_Original = Callable[..., Any]

_LOSSES = (
  "kl_divergence",
  "log_cosh",
  "mean_absolute_error",
  "mean_absolute_percentage_error",
  "mean_squared_error",
  "mean_squared_logarithmic_error",
)
# The order of Keras 2's arguments, where Keras 3 has another.
_INPUT_ARGUMENTS = ("batch_size", "name", "dtype", "sparse", "tensor", "ragged")
_WEIGHT_ARGUMENTS = (
  "name",
  "shape",
  "dtype",
  "initializer",
  "regularizer",
  "trainable",
  "constraint",
)
_METRIC_WEIGHT_ARGUMENTS = (
  "name",
  "shape",
  "aggregation",
  "synchronization",
  "initializer",
  "dtype",
)


def _replace(function_name: str, *homes: str) -> Callable[[_Original], None]:
  """As `patching.around`, for a function that has several homes."""

  def replace(replacement: _Original) -> None:
    holder = types.SimpleNamespace(
      f=getattr(namespaces(homes[0])[0], function_name)
    )
    patching.around(holder, "f")(replacement)
    for namespace in (n for name in homes for n in namespaces(name)):
      vars(namespace)[function_name] = holder.f

  return replace


def _by_name(names: tuple[str, ...], args: Any, kwargs: Any) -> dict[str, Any]:
  """Returns a call's arguments as keywords, given their names in order."""
  if len(args) > len(names) or not kwargs.keys().isdisjoint(names[: len(args)]):
    raise TypeError(
      f"Expected each of {', '.join(names)} at most once, but got {args} and "
      f"{kwargs}. Pass them by name."
    )
  return {**dict(zip(names, args)), **kwargs}


def _accept_shapes() -> None:
  @_replace("Input", "", "layers")
  def _(
    original: _Original, shape: Any = None, *args: Any, **kwargs: Any
  ) -> Any:
    kwargs = _by_name(_INPUT_ARGUMENTS, args, kwargs)
    if "batch_input_shape" in kwargs:
      kwargs["batch_shape"] = kwargs.pop("batch_input_shape")
    return original((shape,) if isinstance(shape, int) else shape, **kwargs)

  @patching.around(keras.layers.InputLayer, "__init__")
  def _(original: _Original, layer: Any, *args: Any, **kwargs: Any) -> None:
    if "batch_input_shape" in kwargs:
      kwargs["batch_shape"] = kwargs.pop("batch_input_shape")
    original(layer, *args, **kwargs)

  @patching.around(keras.layers.Layer, "__init__")
  def _(original: _Original, layer: Any, *args: Any, **kwargs: Any) -> None:
    batch_size = kwargs.pop("batch_size", None)
    shape = kwargs.pop("batch_input_shape", None)
    if shape is not None:
      batch_size, kwargs["input_shape"] = shape[0], tuple(shape)[1:]
    kwargs.pop("fused", None)  # It chooses between kernels.
    if isinstance(kwargs.get("dtype"), (tf.DType, type)):
      kwargs["dtype"] = tf.as_dtype(kwargs["dtype"]).name
    original(layer, *args, **kwargs)
    if hasattr(layer, "_input_shape_arg"):
      layer._keras2_batch_size = batch_size

  @patching.around(keras.Sequential, "add")
  def _(
    original: _Original, model: Any, layer: Any, *args: Any, **kwargs: Any
  ) -> None:
    # Keras 3 would make an input with an open batch size, in float32.
    if not model._layers and hasattr(layer, "_keras2_batch_size"):
      shape = (layer._keras2_batch_size, *layer._input_shape_arg)
      first = keras.layers.InputLayer(batch_shape=shape, dtype=layer.dtype)
      original(model, first)
    original(model, layer, *args, **kwargs)


def _accept_named_weights() -> None:
  def starts_with_a_name(args: Any) -> bool:
    return bool(args) and (args[0] is None or isinstance(args[0], str))

  @patching.around(keras.layers.Layer, "add_weight")
  def _(original: _Original, layer: Any, *args: Any, **kwargs: Any) -> Any:
    if starts_with_a_name(args):
      args, kwargs = (), _by_name(_WEIGHT_ARGUMENTS, args, kwargs)
    if kwargs.get("trainable", True) is None:  # Keras 2's default, for True.
      kwargs["trainable"] = True
    return original(layer, *args, **kwargs)

  @patching.around(keras.metrics.Metric, "add_weight")
  def _(original: _Original, metric: Any, *args: Any, **kwargs: Any) -> Any:
    if starts_with_a_name(args):
      args, kwargs = (), _by_name(_METRIC_WEIGHT_ARGUMENTS, args, kwargs)
    for name, only in (
      ("aggregation", tf.VariableAggregation.SUM),
      ("synchronization", tf.VariableSynchronization.ON_READ),
    ):
      if kwargs.pop(name, only) != only:
        raise ValueError(f"On Keras 3, a metric's `{name}` must be {only}.")
    return original(metric, *args, **kwargs)


def _accept_names() -> None:
  def name(variable: Any) -> str:
    # Keras itself needs the bare name.
    bare = vars(variable)["_name"]
    return bare if patching.called_by_library(1) else f"{variable.path}:0"

  keras.Variable.name = property(name)


def _restore_removed() -> None:
  experimental = patching.module("tensorflow.keras.layers.experimental")
  patching.provide(f"{experimental.__name__}.preprocessing", keras.layers)
  for layers in namespaces("layers"):
    vars(layers)["experimental"] = experimental
  schedules = keras.optimizers.schedules
  for root in namespaces(""):
    vars(root)["experimental"] = types.SimpleNamespace(
      CosineDecay=schedules.CosineDecay,
      CosineDecayRestarts=schedules.CosineDecayRestarts,
    )
  for namespace in (*namespaces("losses"), *namespaces("metrics")):
    for name in _LOSSES:
      vars(namespace).setdefault(name, keras.losses.get(name))
  for precision in namespaces("mixed_precision"):
    vars(precision)["experimental"] = types.SimpleNamespace(
      Policy=precision.Policy, set_policy=precision.set_global_policy
    )
  vars(tf.compat.v1.nn.rnn_cell)["LSTMStateTuple"] = v1.LSTMStateTuple

  def reset_states(model: Any) -> None:
    for layer in model._flatten_layers(include_self=False):
      # A program's own layer has Keras 2's name for it.
      for name in ("reset_states", "reset_state"):
        if getattr(layer, "stateful", False) and hasattr(layer, name):
          getattr(layer, name)()
          break

  def noise_shape(dropout: Any, inputs: tf.Tensor) -> list[int] | None:
    sizes = dropout.noise_shape
    return sizes and [n or inputs.shape[i] for i, n in enumerate(sizes)]

  keras.Model.reset_states = reset_states
  keras.layers.Dropout._get_noise_shape = noise_shape


def _restore_backend() -> None:
  def on_tensorflows_variable(
    original: _Original, x: Any, *args: Any, **kwargs: Any
  ) -> Any:
    x = x.value if isinstance(x, keras.Variable) else x
    return original(x, *args, **kwargs)

  # Only `tf.keras` has kept Keras 2's functions.
  for name, value in vars(tf.keras.backend).items():
    vars(keras.backend).setdefault(name, value)
  for name in ("get_value", "set_value"):
    _replace(name, "backend")(on_tensorflows_variable)


def _seed_as_tensorflow_does() -> None:
  @patching.around(tf.random, "set_seed")
  def _(original: _Original, seed: int | None) -> None:
    original(seed)
    # Keras 3's initializers and dropout draw their seeds from Python's global
    # generator, whose sequence belongs to the program.
    seeds = keras_internals.module("random.seed_generator")
    seeds.python_random = random if seed is None else random.Random(seed)


def install() -> None:
  _accept_shapes()
  _accept_named_weights()
  _accept_names()
  _restore_removed()
  _restore_backend()
  _seed_as_tensorflow_does()
  hooks.install()
  keras2_layers.install()
  metrics.install()
  op_layers.install()
  optimizers.install()
  saving.install()
