"""Refuses what Poplar's own operations refuse, with the SDK's errors."""

from __future__ import annotations

from typing import Collection, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.runtime import errors, placement, system

FLOATS = (tf.float16, tf.float32)
NUMBERS = (*FLOATS, tf.int32)


def flatten(values: Nest) -> list[TensorLike]:
  """Returns the tensors of a nest, in which a list of numbers counts as one."""
  flat = tf.nest.flatten(values)
  return [values] if all(map(np.isscalar, flat)) else flat


def check_dtype(
  tensor: tf.Tensor, operation: str, dtypes: Collection[tf.DType] = FLOATS
) -> None:
  if tensor.dtype not in dtypes:
    names = ", ".join(dtype.name for dtype in dtypes)
    raise TypeError(
      f"{operation} takes {names}, but was given {tensor.dtype.name}."
    )


def check_input(
  value: TensorLike, operation: str, dtypes: Collection[tf.DType] = FLOATS
) -> tf.Tensor:
  """Returns an operation's input as a tensor, if an IPU could take it.

  Args:
    value: The input.
    operation: What to call the operation in a message.
    dtypes: Those that the operation takes.

  Raises:
    TypeError: The input has another dtype.
    tf.errors.NotFoundError: The operation is run eagerly on the host.
    ValueError: It is traced in a program, and the input's shape is not static.
  """
  tensor = tf.convert_to_tensor(value)
  check_dtype(tensor, operation, dtypes)
  # A functional model is built eagerly too, from tensors that have no value.
  is_eager = isinstance(tensor, tf.Tensor) and tf.executing_eagerly()
  if is_eager and placement.current_ipu() is None:
    raise errors.not_found(
      f"{operation} has no CPU kernel. Call it in a tf.function, through "
      "IPUStrategy.run.",
    )
  if system.tracing.compiling and not tensor.shape.is_fully_defined():
    raise ValueError(
      f"{operation} needs a static shape, but was given {tensor.shape}."
    )
  return tensor


def check_operand(
  name: str, value: TensorLike, dtype: tf.DType, shape: Sequence[int | None]
) -> tf.Tensor:
  """Returns a further input as a tensor of `dtype`, if it has this shape."""
  tensor = tf.convert_to_tensor(value, dtype)
  if not tensor.shape.is_compatible_with(shape):
    raise errors.invalid_argument(
      f"{name} needs to be of shape {list(shape)}, but is {tensor.shape}."
    )
  return tensor


def without_gradient(
  result: tf.Tensor, refusal: str | Exception, *inputs: tf.Tensor
) -> tf.Tensor:
  """Returns a copy of a result, which raises an error if it is differentiated.

  Args:
    result: That of an operation.
    refusal: The error, or the name of an operation that has no gradient.
    *inputs: Any of the operation's from which no gradient could reach `result`.
  """

  def refuse(upstream: tf.Tensor) -> None:
    if isinstance(refusal, str):
      raise LookupError(f"No gradient defined for the operation {refusal}.")
    raise refusal

  return tf.custom_gradient(lambda y, *_: (tf.identity(y), refuse))(
    result, *inputs
  )
