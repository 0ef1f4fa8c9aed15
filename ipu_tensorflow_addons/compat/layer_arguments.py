"""Gives effect, on Keras 3, to the base arguments of a Keras 2 layer.

Our layers always take these arguments, and the built-in IPU model has every
layer take them.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import building


def name_or_policy(dtype: Any) -> Any:
  """Returns a dtype's name. Any other `dtype` argument is returned as it is."""
  if isinstance(dtype, (tf.DType, np.dtype, type)):
    return tf.as_dtype(dtype).name
  return dtype


@contextlib.contextmanager
def from_keras_2(
  layer: _typing.Layer, kwargs: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
  """Yields the arguments for Keras 3's constructor, and then applies the rest.

  As in Keras 2, `batch_input_shape`, or `batch_size` with an input's shape,
  becomes the layer's `_batch_input_shape`, and `weights` are the values that
  its weights start from.
  """
  kwargs = dict(kwargs)
  weights = kwargs.pop("weights", None)
  batch_size = kwargs.pop("batch_size", None)
  batch_shape = kwargs.pop("batch_input_shape", None)
  if batch_shape is not None:
    kwargs["input_shape"] = tuple(batch_shape)[1:]
  if "dtype" in kwargs:
    kwargs["dtype"] = name_or_policy(kwargs["dtype"])

  yield kwargs

  if batch_shape is not None:
    layer._batch_input_shape = tuple(batch_shape)
  elif batch_size is not None and hasattr(layer, "_input_shape_arg"):
    layer._batch_input_shape = (batch_size, *layer._input_shape_arg)
  if weights is not None:
    building.after_build(layer, functools.partial(_set_weights, values=weights))


def _set_weights(layer: _typing.Layer, values: Sequence[np.ndarray]) -> None:
  expected = [tuple(weight.shape) for weight in layer.weights]
  given = [np.shape(value) for value in values]
  if given != expected:
    raise ValueError(
      f"The `weights` of {layer.name} must have the shapes {expected}, but "
      f"have {given}."
    )
  for weight, value in zip(layer.weights, values):
    building.assign_now(weight, value)
