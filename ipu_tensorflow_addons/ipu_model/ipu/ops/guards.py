"""What Poplar's own ops refuse."""

from __future__ import annotations

from typing import Any, Collection, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.runtime import placement, system

FLOATS = (tf.float16, tf.float32)


def invalid(message: str) -> tf.errors.InvalidArgumentError:
  return tf.errors.InvalidArgumentError(None, None, message)


def data(
  value: Any, op: str, dtypes: Collection[tf.DType] = FLOATS
) -> tf.Tensor:
  """Returns the main input of an op that runs only when compiled for an IPU."""
  tensor = tf.convert_to_tensor(value)
  if tensor.dtype not in dtypes:
    names = ", ".join(dtype.name for dtype in dtypes)
    raise TypeError(f"{op} takes {names}, but was given {tensor.dtype.name}.")
  # A functional model is built eagerly too, from tensors that have no value.
  is_eager = isinstance(tensor, tf.Tensor) and tf.executing_eagerly()
  if is_eager and placement.current_ipu() is None:
    raise tf.errors.NotFoundError(
      None,
      None,
      f"{op} has no CPU kernel. Call it in a tf.function, through "
      "IPUStrategy.run.",
    )
  if system.tracing.compiling and not tensor.shape.is_fully_defined():
    raise ValueError(
      f"{op} needs a static shape, but was given {tensor.shape}."
    )
  return tensor


def shape(
  name: str, tensor: tf.Tensor, sizes: Sequence[int | None]
) -> tf.Tensor:
  if not tensor.shape.is_compatible_with(sizes):
    raise invalid(
      f"{name} needs to be of shape {list(sizes)}, but is {tensor.shape}."
    )
  return tensor


def without_gradient(tensor: tf.Tensor, error: Exception) -> tf.Tensor:
  """Returns an identity that raises `error` if it is differentiated."""

  def refuse(_: tf.Tensor) -> None:
    raise error

  return tf.custom_gradient(lambda x: (tf.identity(x), refuse))(tensor)
