"""Refuses what Poplar's own operations refuse, with the SDK's errors."""

from __future__ import annotations

from typing import Collection, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.runtime import placement, system

FLOATS = (tf.float16, tf.float32)
NUMBERS = (*FLOATS, tf.int32)


def invalid_argument(message: str) -> tf.errors.InvalidArgumentError:
  """Returns the error that Poplar's compiler gives for a bad argument."""
  return tf.errors.InvalidArgumentError(None, None, message)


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
  if tensor.dtype not in dtypes:
    names = ", ".join(dtype.name for dtype in dtypes)
    raise TypeError(
      f"{operation} takes {names}, but was given {tensor.dtype.name}."
    )
  # A functional model is built eagerly too, from tensors that have no value.
  is_eager = isinstance(tensor, tf.Tensor) and tf.executing_eagerly()
  if is_eager and placement.current_ipu() is None:
    raise tf.errors.NotFoundError(
      None,
      None,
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
    raise invalid_argument(
      f"{name} needs to be of shape {list(shape)}, but is {tensor.shape}."
    )
  return tensor


def without_gradient(tensor: tf.Tensor, error: Exception) -> tf.Tensor:
  """Returns an identity that raises `error` if it is differentiated."""

  def refuse(upstream: tf.Tensor) -> None:
    raise error

  return tf.custom_gradient(lambda x: (tf.identity(x), refuse))(tensor)
