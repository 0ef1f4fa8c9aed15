"""`ipu.internal_ops`: printing, delays, and hints about layout."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.runtime import (
  errors,
  loops,
  markers,
  variables,
)


def print_tensor(input: TensorLike, name: str = "") -> tf.Operation:
  """Returns an operation that prints a name and a tensor to standard error."""
  values = tf.strings.format("{}", [input], summarize=-1)
  return tf.raw_ops.PrintV2(input=tf.strings.join([name, ": ", values]))


def fifo(
  x: TensorLike, depth: int, offload: bool = False, name: str | None = None
) -> tf.Tensor:
  """Returns the `x` that this call got `depth` executions ago, or zeros."""
  if depth < 1:
    return x
  x = _guards.check_input(x, "fifo", (*_guards.NUMBERS, tf.bool))
  queue = variables.hidden(x.dtype, [depth, *x.shape])
  waiting = tf.concat([queue.read_value(), x[None]], 0)
  with tf.control_dependencies([queue.assign(waiting[1:], read_value=False)]):
    return _guards.without_gradient(waiting[0], "IpuFifo")


def get_current_iteration_counter(
  name: str | None = None, **kwargs: Any
) -> tf.Tensor:
  """Returns a micro-batch's place in its group, or the iteration of a loop."""
  loop = loops.innermost()
  if loop is not None and loop.index is not None:
    return tf.identity(tf.cast(loop.index, tf.int32), name)
  error = errors.failed_precondition(
    "There is no iteration to count. Call get_current_iteration_counter in a "
    "stage of a pipeline, or in the body of a loop."
  )
  return markers.refused(0, error)


def remap(x: TensorLike, name: str | None = None) -> tf.Tensor:
  """Returns `x`, since the model has no tiles to lay it out on."""
  return tf.identity(x, name)


remap_deduce = remap
