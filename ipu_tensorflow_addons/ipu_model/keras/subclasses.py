"""Builds and saves a subclassed model as IPU Keras does."""

from __future__ import annotations

import copy
import inspect
from typing import Any, Callable

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Config, Layer, Model, Nest
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.ipu_model.keras import (
  call_graph,
  pipelines,
  settings,
)

_KEY = "ipu_options"


def _options_of(model: Model) -> settings.Settings | None:
  return settings.of(model) if keras_internals.is_subclassed(model) else None


@patching.wraps("keras.Model.build")
def build_by_tracing(
  build: Callable[..., None], model: Model, input_shape: Nest
) -> None:
  """IPU Keras builds a subclass by tracing it, and checks its stages."""
  if not _options_of(model):
    return build(model, input_shape)
  # Its own `build` may have called this, or Keras 3 in its first call.
  if type(model).build is not keras.Model.build or getattr(
    model, "_called", False
  ):
    build(model, input_shape)
    model.__dict__["_build_input_shape"] = (
      input_shape  # Keras 2 would forget it.
    )
    return None
  specs = _specs(input_shape)
  try:
    calls = call_graph.calls_of(model, specs)
  except (TypeError, tf.errors.InvalidArgumentError) as error:
    if any(map(_is_input, tf.nest.flatten(input_shape))):
      raise
    raise ValueError(
      f"{model.name} could not be built with float32 inputs. You cannot pass a "
      "plain shape if `call` needs another dtype. Pass a keras.Input."
    ) from error
  pipelines.check_all_staged(calls)
  if KERAS_3:  # This is what it saves, to build the model again.
    shapes = tf.nest.map_structure(lambda spec: tuple(spec.shape), specs)
    model._build_shapes_dict = {"input_shape": shapes}
  return None


def _is_input(value: object) -> bool:
  return isinstance(value, keras_internals.KerasTensor)


def _specs(shape: Nest) -> Nest:
  if _is_input(shape):
    return tf.TensorSpec(shape.shape, shape.dtype)
  if isinstance(shape, dict):
    return {key: _specs(part) for key, part in shape.items()}
  if not isinstance(shape, (list, tuple, tf.TensorShape)):
    raise ValueError(
      f"The input shape {shape!r} is not one of the valid types: a tuple, a "
      "TensorShape or a keras.Input, or a list or a dict of those."
    )
  if all(size is None or isinstance(size, int) for size in shape):
    return tf.TensorSpec(list(shape))
  return [_specs(part) for part in shape]


@patching.changes("keras.Model.layers")
def list_input_layers() -> None:
  """Once IPU Keras has traced a subclass, its inputs are among its layers."""
  stock = keras.Model.layers

  def layers(model: Model) -> list[Layer]:
    options = _options_of(model)
    return [*stock.fget(model), *(options.input_layers if options else ())]

  keras.Model.layers = stock.getter(layers)


@patching.wraps("keras.Model.get_config")
def save_options_of_subclasses(
  get_config: Callable[..., Config], model: Model
) -> Config:
  """IPU Keras gives any subclass a config, with its stages and options."""
  options = _options_of(model)
  if not options:
    return get_config(model)
  try:
    config = get_config(model)
  except NotImplementedError:
    config = {}
  # Keras 3 passes a config to the constructor, but ignores strange keys in
  # this.
  holder = config.get("dtype") if KERAS_3 else config
  if isinstance(holder, dict):
    holder[_KEY] = copy.deepcopy(options.to_config())
  return config


@patching.changes("keras.Model.from_config")
def load_options_of_subclasses() -> None:
  """IPU Keras restores a subclass's options, whatever its `from_config`."""

  def wrap(cls: type) -> None:
    if "from_config" in vars(cls):
      patching.wrap(cls, "from_config", _from_config)

  patching.wrap(keras.Model, "from_config", _from_config_by_default)
  wrap(keras.Model)
  patching.on_subclass(keras.Model, wrap)


def _from_config(
  from_config: Callable[..., Model],
  cls: type,
  config: Config,
  *args: Any,
  **kwargs: Any,
) -> Model:
  holder = (
    config.get("dtype") if KERAS_3 and isinstance(config, dict) else config
  )
  saved = holder.get(_KEY) if isinstance(holder, dict) else None
  if saved and not KERAS_3:
    config = _Stripped((key, config[key]) for key in config if key != _KEY)
  model = from_config(cls, config, *args, **kwargs)
  if saved and (options := _options_of(model)):
    options.load_config(copy.deepcopy(saved))
  return model


class _Stripped(dict):
  """A config from which the options have been taken."""


def _from_config_by_default(
  from_config: Callable[..., Model],
  cls: Any,
  config: Config,
  *args: Any,
  **kwargs: Any,
) -> Model:
  """Calls a subclass with no arguments, if Keras has no better way."""
  is_graph = "layers" in config or issubclass(cls, keras_internals.Functional)
  if is_graph or not settings.would_attach():
    return from_config(cls, config, *args, **kwargs)
  try:
    return from_config(cls, config, *args, **kwargs)
  except (KeyError, TypeError) as error:
    has_options = isinstance(config, _Stripped) or (
      KERAS_3 and "dtype" in config
    )
    if not has_options:
      raise RuntimeError(
        "get_config() has been overridden on a subclassed Model, "
        f"{cls.__name__}, without calling that of its parent. Add to "
        "`super().get_config()`."
      ) from error
  try:
    inspect.signature(cls.__init__).bind(None)
  except TypeError:
    raise NotImplementedError(
      f"{cls.__name__} takes arguments, so it must override the `from_config` "
      "function."
    ) from None
  return cls()
