"""Checks of the optimizers' settings. Each returns the value to store."""

from __future__ import annotations

import re
from typing import Any, Callable, Sequence, Union

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import DTypeLike
from ipu_tensorflow_addons.ops import checks

# A number, a tensor or variable, or a function that takes no arguments.
Hyperparameter = Union[float, tf.Tensor, Callable[..., Any]]

Schedule = keras.optimizers.schedules.LearningRateSchedule


def hyperparameter(name: str, value: Hyperparameter) -> Hyperparameter:
  """Refuses a negative number, and a schedule for all but the learning rate."""
  if isinstance(value, Schedule) and name != "learning_rate":
    raise ValueError(
      f"`{name}` cannot be a schedule. Give a function of no arguments."
    )
  if not (callable(value) or tf.is_tensor(value)):
    checks.not_negative(name, value)
  return value


def optional_float_dtype(name: str, dtype: DTypeLike | None) -> tf.DType | None:
  """Refuses a dtype that is not floating-point."""
  if dtype is None:
    return None
  if not tf.as_dtype(dtype).is_floating:
    raise ValueError(
      f"`{name}` must be a floating-point dtype, but is {dtype}."
    )
  return tf.as_dtype(dtype)


def float_dtypes(
  name: str, dtypes: Sequence[DTypeLike]
) -> tuple[tf.DType, ...]:
  """Refuses all but a list of one or more floating-point dtypes."""
  if not isinstance(dtypes, (list, tuple)) or not dtypes:
    raise ValueError(f"`{name}` must be a list of dtypes, but is {dtypes!r}.")
  return tuple(optional_float_dtype(name, tf.as_dtype(d)) for d in dtypes)


def optional_patterns(
  name: str, patterns: Sequence[str] | None
) -> list[str] | None:
  """Refuses all but a list of regular expressions."""
  if patterns is None:
    return None
  message = (
    f"`{name}` must be a list of regular expressions, but is {patterns!r}."
  )
  if isinstance(patterns, str):
    raise ValueError(message)
  try:
    return [re.compile(pattern).pattern for pattern in patterns]
  except (re.error, TypeError) as error:
    raise ValueError(message) from error
