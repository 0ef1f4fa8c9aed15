"""Checks of arguments that several operations and layers have."""

from __future__ import annotations

import numbers
from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import ShapeLike, TensorLike


def positive_integer(name: str, value: object) -> int:
  """Returns the argument `name` as an int, if it is an integer from 1 up."""
  if not isinstance(value, numbers.Integral) or int(value) < 1:
    raise ValueError(f"`{name}` must be a positive integer, but was {value!r}.")
  return int(value)


def integer(name: str, value: object) -> int:
  """Returns the argument `name` as an int, if it is an integer."""
  if not isinstance(value, numbers.Integral):
    raise ValueError(f"`{name}` must be an integer, but was {value!r}.")
  return int(value)


def not_negative(name: str, value: Any) -> Any:
  """Returns the argument `name`, if it is a number from 0 up."""
  if not isinstance(value, numbers.Real) or not float(value) >= 0:
    raise ValueError(f"`{name}` must be a number from 0 up, but was {value!r}.")
  return value


def sizes_differ(first: int | None, second: int | None) -> bool:
  """Returns whether two sizes are both known, and are not the same."""
  return None not in (first, second) and first != second


def invalid_argument(message: str) -> tf.errors.InvalidArgumentError:
  """Returns the error that Poplar's ops raise for the same mistake."""
  return tf.errors.InvalidArgumentError(None, None, message)


def shape(name: str, tensor: tf.Tensor, sizes: ShapeLike) -> tf.Tensor:
  """Returns `tensor`, if it can have these sizes."""
  if not tensor.shape.is_compatible_with(sizes):
    raise invalid_argument(
      f"`{name}` needs to be of shape {list(sizes)}, but it is {tensor.shape}."
    )
  return tensor


def mask(given: TensorLike, inputs: tf.Tensor) -> tf.Tensor:
  """Returns a mask as booleans, if it fits the leading axes of `inputs`."""
  given = tf.cast(given, tf.bool)
  mask_sizes, input_sizes = given.shape.as_list(), inputs.shape.as_list()
  broadcasts = all(
    mask_size == 1 or not sizes_differ(mask_size, input_size)
    for mask_size, input_size in zip(mask_sizes, input_sizes)
  )
  if len(mask_sizes) > len(input_sizes) or not broadcasts:
    raise ValueError(
      f"A mask must have the leading axes of the inputs, but it is "
      f"{mask_sizes} and they are {input_sizes}. If an earlier layer removes "
      "an axis, have its `compute_mask` return None."
    )
  return given
