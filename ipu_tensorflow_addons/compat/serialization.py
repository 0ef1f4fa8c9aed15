"""Makes configs that are plain JSON, and classes that load by name."""

from __future__ import annotations

import enum
from collections import abc
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Activation, Config
from ipu_tensorflow_addons.compat import patching
from ipu_tensorflow_addons.compat.saving import late_keras2

_Class = TypeVar("_Class", bound=type)

# Saved models hold this prefix, so it can never change. It also keeps our
# Dropout, Dense and the like apart from Keras's.
_PACKAGE = "IpuAddons"


@patching.wraps(
  "keras.src.saving.legacy.serialization:"
  "class_and_config_for_serialized_keras_object",
  when=late_keras2.IN_USE,
)
def load_by_registered_name(
  class_and_config: patching.Function, config: Config, *args: Any, **kwargs: Any
) -> Any:
  """The h5 reader looks for our layer inside a wrapper by its bare name."""
  name = isinstance(config, dict) and config.get("registered_name")
  if name and name.startswith(f"{_PACKAGE}>"):
    config = {**config, "class_name": name}
  return class_and_config(config, *args, **kwargs)


load_by_registered_name.apply()


def register(cls: _Class, name: str | None = None) -> _Class:
  """Lets saved models that use `cls` load with no `custom_objects`."""
  return keras.utils.register_keras_serializable(_PACKAGE, name)(cls)


def registered_name(class_name: str) -> str:
  """Returns the name by which saved models know one of our classes."""
  return f"{_PACKAGE}>{class_name}"


def plain(value: Any) -> Any:
  """Returns a constructor's argument in a form that JSON can hold."""
  if isinstance(value, enum.Enum):
    return value.value
  if isinstance(value, tf.DType):
    return value.name
  if isinstance(value, (np.ndarray, np.generic)):
    return value.tolist()
  if tf.is_tensor(value):
    return plain(keras.backend.get_value(value))
  if isinstance(value, abc.Mapping):
    return {key: plain(item) for key, item in value.items()}
  if isinstance(value, (list, tuple, tf.TensorShape)):
    return [plain(item) for item in value]
  if isinstance(value, type):  # Such as keras.initializers.Ones.
    return plain(value())
  if callable(value):
    return plain(keras.utils.serialize_keras_object(_keras_counterpart(value)))
  return value


def _keras_counterpart(value: Any) -> Any:
  """Returns Keras's equal of one of TensorFlow's own initializers.

  Keras 3 saves those, but cannot load them. Anything else is returned as it is.
  """
  if not type(value).__module__.startswith("tensorflow.python.ops.init_ops"):
    return value
  # `glorot_uniform_initializer` and `GlorotUniform` both give the latter.
  words = type(value).__name__.replace("_initializer", "").split("_")
  name = "".join(word[0].upper() + word[1:] for word in words)
  config = {k: v for k, v in value.get_config().items() if k != "dtype"}
  return getattr(keras.initializers, name).from_config(config)


def activation_config(activation: Activation) -> str | Config | None:
  """Returns an activation in a form that every Keras can load."""
  if activation is None or isinstance(activation, str):
    return activation
  function = keras.activations.get(activation)
  if isinstance(function, keras.layers.Layer):
    return keras.layers.serialize(function)
  name = getattr(function, "__name__", "").replace("_v2", "")
  is_from_tensorflow = function.__module__.startswith("tensorflow.")
  if is_from_tensorflow and hasattr(keras.activations, name):
    return name  # Such as tf.nn.relu, which Keras 3 would not load.
  return plain(keras.activations.serialize(function))
