"""Describes a call of a layer, so that equivalent calls have equal text."""

from __future__ import annotations

import hashlib
import json
from collections import abc
from typing import Any

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer


def is_tensor_like(value: object) -> bool:
  """Returns whether a value has a shape and a dtype, as any tensor does."""
  return hasattr(value, "shape") and hasattr(value, "dtype")


def _changes_no_work(key: object) -> bool:
  """Returns whether a config's key has no effect on a layer's cost."""
  ignored = ("name", "shared_object_id", "trainable")
  return key in ignored or str(key).endswith("initializer")


def _to_json(value: Any, batch_size: int) -> Any:
  """Returns a value as JSON can hold it, with a tensor's spec for its data."""
  if value is None or isinstance(value, (str, int, float)):
    return value
  if isinstance(value, abc.Mapping):
    return {
      str(key): _to_json(item, batch_size)
      for key, item in value.items()
      # A policy's name is its dtype.
      if not _changes_no_work(key) or len(value) == 1
    }
  if isinstance(value, (list, tuple)):
    return [_to_json(item, batch_size) for item in value]
  if isinstance(value, (np.ndarray, np.generic)):
    digest = hashlib.sha256(value.tobytes()).hexdigest()
    return [value.shape, value.dtype.name, digest]
  if is_tensor_like(value) and not isinstance(value, type):
    shape = tf.TensorShape(value.shape)
    sizes = shape.as_list() if shape.rank else []
    if sizes[:1] == [None]:
      sizes[0] = batch_size
    return {"shape": sizes, "dtype": tf.as_dtype(value.dtype).name}
  return repr(value)


def describe(
  layer: Layer, arguments: tuple[Any, dict[str, Any]], batch_size: int
) -> str:
  """Returns key-sorted JSON of the class, arguments, weights and config."""
  args, kwargs = arguments
  try:
    config = layer.get_config()
  except NotImplementedError:  # Then nothing shows that it equals another.
    config = {"instance": layer.name}
  # Keras adds these to some calls as it runs them.
  given = {
    key: value
    for key, value in kwargs.items()
    if value is not None and not (key == "training" and value is False)
  }
  description = {
    "class": [type(layer).__module__, type(layer).__name__],
    "args": [args, list(map(list, sorted(given.items())))],
    "weight": list(getattr(layer, "weights", ())),
    "config": config,
  }
  return json.dumps(_to_json(description, batch_size), sort_keys=True)
