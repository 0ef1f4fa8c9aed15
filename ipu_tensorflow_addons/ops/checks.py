"""Checks of arguments that several operations and layers have."""

from __future__ import annotations

import numbers
from typing import Any, Sequence

import tensorflow as tf


def positive_integer(name: str, value: Any) -> int:
  if not isinstance(value, numbers.Integral) or int(value) < 1:
    raise ValueError(f"`{name}` must be a positive integer, but was {value!r}.")
  return int(value)


def integer(name: str, value: Any) -> int:
  if not isinstance(value, numbers.Integral):
    raise ValueError(f"`{name}` must be an integer, but was {value!r}.")
  return int(value)


def not_negative(name: str, value: Any) -> Any:
  if not isinstance(value, numbers.Real) or not float(value) >= 0:
    raise ValueError(f"`{name}` must be a number from 0 up, but was {value!r}.")
  return value


def sizes_differ(first: int | None, second: int | None) -> bool:
  """Whether two sizes are both known, and are not the same."""
  return None not in (first, second) and first != second


def invalid_argument(message: str) -> tf.errors.InvalidArgumentError:
  """Returns the error that Poplar's ops raise for the same mistake."""
  return tf.errors.InvalidArgumentError(None, None, message)


def shape(
  name: str, tensor: tf.Tensor, sizes: Sequence[int | None]
) -> tf.Tensor:
  """Returns `tensor`, if it can have these sizes."""
  if not tensor.shape.is_compatible_with(sizes):
    raise invalid_argument(
      f"`{name}` needs to be of shape {list(sizes)}, but it is {tensor.shape}."
    )
  return tensor


def mask(given: Any, inputs: tf.Tensor) -> tf.Tensor:
  """Returns a mask as booleans, if it fits the leading axes of `inputs`."""
  given = tf.cast(given, tf.bool)
  own, sizes = given.shape.as_list(), inputs.shape.as_list()
  if len(own) > len(sizes) or any(
    a != 1 and sizes_differ(a, b) for a, b in zip(own, sizes)
  ):
    raise ValueError(
      f"A mask must have the leading axes of the inputs, but it is {own} and "
      f"they are {sizes}. If an earlier layer removes an axis, have its "
      "`compute_mask` return None."
    )
  return given
