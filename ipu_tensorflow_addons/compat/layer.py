"""A base class that behaves alike on both Keras generations."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, serialization


def shape(*sizes: int | None) -> Any:
  """Returns a shape of the type that `compute_output_shape` should give."""
  return sizes if KERAS_3 else tf.TensorShape(sizes)


def portable_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
  """Rewrites either generation's base arguments for the one in use."""
  arguments = dict(arguments)
  dtype = arguments.get("dtype")
  if isinstance(dtype, Mapping):  # A serialized policy.
    arguments["dtype"] = dtype["config"]["name"]
  elif dtype is not None and not isinstance(dtype, str):
    is_policy = hasattr(dtype, "compute_dtype")
    arguments["dtype"] = dtype if is_policy else tf.as_dtype(dtype).name
  if KERAS_3:
    arguments.pop("batch_size", None)
    if "batch_input_shape" in arguments:
      arguments["input_shape"] = tuple(arguments.pop("batch_input_shape"))[1:]
  return arguments


class Layer(keras.layers.Layer):
  """What every layer of this package derives from."""

  def __init__(self, **kwargs: Any) -> None:
    super().__init__(**portable_arguments(kwargs))

  def _add_uncast_weight(self, **kwargs: Any) -> tf.Variable:
    """Adds a weight that mixed precision does not round when it is read."""
    flag = "autocast" if KERAS_3 else "experimental_autocast"
    return self.add_weight(**kwargs, **{flag: False})

  def _build_sublayer(self, layer: Layer, shape: Sequence[int | None]) -> None:
    # Keras 2 puts a layer's name in its weights' only when it is called.
    with tf.name_scope(layer.name):
      layer.build(tuple(shape))

  def _config(self, *attributes: str, **values: Any) -> dict[str, Any]:
    """Returns the base config with these attributes and values, as JSON."""
    return serialization.plain(
      {
        **keras.layers.Layer.get_config(self),
        "dtype": self.dtype_policy.name,
        **{name: getattr(self, name) for name in attributes},
        **values,
      }
    )
