"""Reads the values in a config of Keras 2's, and says what is not supported."""

from __future__ import annotations

from typing import Any, Mapping

import keras

from ipu_tensorflow_addons.migration import safe_configs

CustomObjects = Mapping[str, Any]


class NeedsCode(ValueError):
  """A part of a model cannot be rebuilt from the file alone."""


def decoded(value: Any) -> Any:
  """Returns JSON with the tuples, shapes and ellipses that Keras 2 encoded."""
  if isinstance(value, list):
    return [decoded(item) for item in value]
  if not isinstance(value, dict):
    return value
  kind = value.get("class_name")
  if kind == "__ellipsis__":
    return Ellipsis
  if kind in ("__tuple__", "TensorShape"):
    items = value["items"]
    return None if items is None else tuple(map(decoded, items))
  return {key: decoded(item) for key, item in value.items()}


def is_object(value: Any) -> bool:
  """Returns whether a value stands for an object, such as an initializer."""
  return isinstance(value, dict) and "class_name" in value


def custom(name: Any, custom_objects: CustomObjects) -> Any:
  """Returns what the user's program has given or registered under a name."""
  return keras.utils.get_registered_object(str(name), dict(custom_objects))


def stock_object(
  config: Any, module: Any, custom_objects: CustomObjects
) -> Any:
  """Makes an object whose class is the user's, or in one of Keras's modules."""
  name, arguments = config["class_name"], dict(config.get("config") or {})
  if cls := custom(name, custom_objects):
    return cls.from_config(arguments)
  if arguments.get("name") is None:
    arguments.pop("name", None)  # Keras 3 needs its own default.
  cls = getattr(module, str(name), object)
  if not hasattr(cls, "from_config"):
    raise NeedsCode(f"The class {name!r} is not Keras's.")
  return cls.from_config(safe_configs.screened(arguments))
