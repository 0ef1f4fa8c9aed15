"""Turns the config of one of Keras 2's layers into arguments for Keras 3's."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

import keras

from ipu_tensorflow_addons._typing import Config
from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.migration import safe_configs
from ipu_tensorflow_addons.migration.keras2 import values

# These keys have gone, and never changed what a built layer computes.
_UNUSED = (
  "batch_input_shape",
  "fused",
  "implementation",
  "input_length",
  "key_shape",
  "query_shape",
  "renorm_momentum",
  "trainable",
  "value_shape",
)
# For Keras 3 their `dtype` is that of the integers that they return.
_RETURN_INTEGERS = ("Discretization", "Hashing")
_RENAMED = {"LeakyReLU": {"alpha": "negative_slope"}}
_ROLES = {
  "constraint": keras.constraints,
  "initializer": keras.initializers,
  "regularizer": keras.regularizers,
}


def stock_class(name: str) -> type[keras.Layer]:
  """Returns Keras 3's class for a layer, which is not one that holds code."""
  legacy = keras_internals.module("legacy.layers")
  cls = getattr(keras.layers, name, None) or getattr(legacy, name, None)
  if name == "Lambda":
    raise values.NeedsCode("A Lambda layer holds Python code.")
  if name == "RandomCrop":
    raise values.NeedsCode("Keras 3's RandomCrop differs at inference.")
  if not isinstance(cls, type):
    raise values.NeedsCode(f"The class {name!r} is neither Keras 3's nor ours.")
  safe_configs.screened({"class_name": cls.__name__})
  return cls


def shared_arguments(
  config: Config, custom_objects: values.CustomObjects
) -> Config:
  """Returns a layer's config, with objects for its policy and the like."""
  arguments = {}
  for key, value in config.items():
    role = key.rpartition("_")[2]
    if key == "dtype" and values.is_object(value):
      arguments[key] = value["config"]["name"]
    elif role == "initializer" and values.is_object(value):
      # The stored weights replace whatever it makes, so any will do.
      with contextlib.suppress(ValueError, TypeError):
        arguments[key] = values.stock_object(
          value, _ROLES[role], custom_objects
        )
    elif role in _ROLES and values.is_object(value):
      arguments[key] = values.stock_object(value, _ROLES[role], custom_objects)
    elif role == "activation" and isinstance(value, str):
      arguments[key] = values.custom(value, custom_objects) or value
    elif not isinstance(value, keras.Layer):
      arguments[key] = safe_configs.screened({key: value})[key]
    else:
      arguments[key] = value
  return arguments


def stock_arguments(cls: type[keras.Layer], config: Config) -> Config:
  """Returns the arguments for which Keras 3's class does what Keras 2's did.

  Raises:
    NeedsCode: Keras 3 has dropped an argument that the layer used.
  """
  name, accepted = cls.__name__, _parameters(cls)
  arguments = {}
  for key, value in config.items():
    key = _RENAMED.get(name, {}).get(key, key)
    if key == "axis" and name == "BatchNormalization":
      value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if key == "dtype" and name in _RETURN_INTEGERS:
      continue
    if key in accepted:
      arguments[key] = value
    elif _has_effect(key, value):
      raise values.NeedsCode(f"Keras 3's {name} has no {key}={value!r}.")
  if hasattr(cls, "set_vocabulary") and not isinstance(
    config.get("vocabulary"), list
  ):
    raise values.NeedsCode(f"The vocabulary of a {name} is not in its config.")
  return arguments


def _has_effect(key: str, value: Any) -> bool:
  is_default = not value or (key, value) == ("groups", 1)
  return not (is_default or key in _UNUSED or key.endswith("initializer"))


def _parameters(cls: type) -> set[str]:
  """Returns the names that a constructor takes, or hands on to a base's."""
  names: set[str] = set()
  for base in cls.__mro__:
    signature = inspect.getfullargspec(base.__init__)  # type: ignore[misc]
    names.update(signature.args, signature.kwonlyargs)
    if not signature.varkw:
      break
  return names
