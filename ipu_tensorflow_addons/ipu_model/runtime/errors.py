"""Makes the `tf.errors` that an IPU's compiler and runtime raise.

A running graph cannot choose the class of its error. So it sends the class in
the message, as a tag, and the host raises the error that the tag describes.
"""

from __future__ import annotations

import contextlib
import re
from typing import Any, Callable, Iterator, Sequence

import tensorflow as tf

_TAG = re.compile(r"<ipu (\w+)>(.*?)</ipu>", re.S)


def failed_precondition(message: str) -> tf.errors.OpError:
  return tf.errors.FailedPreconditionError(None, None, message)


def internal(message: str) -> tf.errors.OpError:
  return tf.errors.InternalError(None, None, message)


def invalid_argument(message: str) -> tf.errors.OpError:
  return tf.errors.InvalidArgumentError(None, None, message)


def not_found(message: str) -> tf.errors.OpError:
  return tf.errors.NotFoundError(None, None, message)


def unimplemented(message: str) -> tf.errors.OpError:
  return tf.errors.UnimplementedError(None, None, message)


def run_on_host(
  function: Callable[[], Any], dtypes: Sequence[tf.DType] = ()
) -> Any:
  """Calls a function that may raise these errors, or has a graph call it.

  Returns:
    The arrays that it returns, of `dtypes`, as tensors. If it has none, then
    the operation, or None in eager mode.
  """
  if tf.executing_eagerly():
    arrays = function()
    return list(map(tf.convert_to_tensor, arrays)) if dtypes else None

  def tagging() -> Any:
    try:
      return function()
    except tf.errors.OpError as error:
      raise ValueError(_tag(error)) from None

  with tf.device("/device:CPU:0"):
    results = tf.numpy_function(tagging, [], list(dtypes))
  return tf.nest.flatten(results) if dtypes else results


def unless(condition: tf.Tensor, error: tf.errors.OpError) -> tf.Operation:
  """Returns an operation that stops a run with `error`, unless all is well."""
  return tf.raw_ops.Assert(condition=condition, data=[_tag(error)])


@contextlib.contextmanager
def untagging() -> Iterator[None]:
  """Raises the error that a graph has sent, in place of TensorFlow's."""
  try:
    yield
  except tf.errors.OpError as error:
    if tag := _TAG.search(error.message):
      raise getattr(tf.errors, tag[1])(None, None, tag[2]) from None
    raise


def _tag(error: tf.errors.OpError) -> str:
  return f"<ipu {type(error).__name__}>{error.message}</ipu>"
