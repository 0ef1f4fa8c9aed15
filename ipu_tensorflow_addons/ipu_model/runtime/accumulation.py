"""Combines the gradients of a group of micro-batches into one update."""

from __future__ import annotations

import contextlib
import contextvars
import enum
from typing import Any, Callable, Iterable, Iterator, Sequence, Tuple, Union

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, TensorLike, Variable
from ipu_tensorflow_addons.ipu_model.runtime import (
  enums,
  errors,
  loops,
  markers,
  tracing,
  variables,
)

Gradient = Union[tf.Tensor, tf.IndexedSlices, None]
GradsAndVars = Iterable[Tuple[Gradient, Variable]]
# A dtype, a function that gives one for a weight, or None for the weight's own.
AccumulatorDType = Union[DTypeLike, Callable[[Any], DTypeLike], None]
# Adds to a graph some work that has waited for an update.
Postponed = Callable[[], Any]

_postponed: contextvars.ContextVar[list[Postponed] | None] = (
  contextvars.ContextVar("postponed", default=None)
)


class GradientAccumulationReductionMethod(enum.Enum):
  """How the gradients of a group of micro-batches are combined."""

  SUM = 0
  MEAN = 1
  RUNNING_MEAN = 2

  @classmethod
  def parse(
    cls, value: GradientAccumulationReductionMethod | str
  ) -> GradientAccumulationReductionMethod:
    """Returns the method that `value` is, or that it names."""
    return enums.parse_enum(cls, value)

  def add(
    self,
    total: tf.Tensor,
    value: tf.Tensor,
    index: tf.Tensor,
    count: TensorLike,
  ) -> tf.Tensor:
    """Returns `total` with one more value in it.

    Args:
      total: The result so far, which starts at zero.
      value: That of one micro-batch, in the same dtype.
      index: The micro-batch's place in its group, from 0.
      count: The number of micro-batches in the group.
    """
    if self is GradientAccumulationReductionMethod.RUNNING_MEAN:
      share = 1 / tf.cast(index + 1, tf.float32)
      kept, added = (tf.cast(x, total.dtype) for x in (1 - share, share))
      return total * kept + value * added
    if self is GradientAccumulationReductionMethod.MEAN:
      return total + value / tf.cast(count, total.dtype)
    return total + value


SUM = GradientAccumulationReductionMethod.SUM


def accumulator_dtype(dtype: AccumulatorDType, source: Any) -> tf.DType:
  """Returns the dtype in which to accumulate for a weight, or for a tensor."""
  if callable(dtype) and not isinstance(dtype, type):
    dtype = dtype(source)
  return tf.as_dtype(dtype or source.dtype).base_dtype


def check_offloading(offloads: bool | None, is_sharded: bool | None) -> None:
  """Refuses to shard an optimizer's state unless it may be offloaded."""
  if is_sharded and offloads is not None and not offloads:
    raise ValueError(
      "When replicated_optimizer_state_sharding is enabled, the optimizer "
      "state must be offloaded. Leave offload_weight_update_variables unset."
    )


def accumulate(
  values: Sequence[tf.Tensor],
  index: tf.Tensor,
  count: TensorLike,
  method: GradientAccumulationReductionMethod = SUM,
) -> list[tf.Tensor]:
  """Adds one micro-batch's values to those of its group, and returns these."""
  if not values:
    return []
  buffers = [variables.hidden(value.dtype) for value in values]
  earlier = tf.compat.v1.cond(
    index > 0,
    lambda: [buffer.read_value() for buffer in buffers],
    lambda: [tf.zeros_like(value) for value in values],
    strict=True,
  )
  totals = [method.add(x, y, index, count) for x, y in zip(earlier, values)]
  with tf.control_dependencies(list(map(_store, buffers, totals))):
    return [tf.ensure_shape(x, y.shape) for x, y in zip(totals, values)]


def accumulate_gradients(
  grads_and_vars: GradsAndVars,
  index: tf.Tensor,
  count: TensorLike,
  method: GradientAccumulationReductionMethod = SUM,
  dtype: AccumulatorDType = None,
) -> list[tuple[Gradient, Variable]]:
  """Does as `accumulate`, in dense accumulators of `dtype`. None stays None."""
  pairs = list(grads_and_vars)
  gradients = [
    tf.cast(tf.convert_to_tensor(gradient), accumulator_dtype(dtype, weight))
    for gradient, weight in pairs
    if gradient is not None
  ]
  totals = iter(accumulate(gradients, index, count, method))
  return [(None if g is None else next(totals), weight) for g, weight in pairs]


def at_end_of_group(
  index: tf.Tensor,
  count: TensorLike,
  act: Callable[[], Any],
  postponed: Sequence[Postponed] = (),
) -> tf.Operation:
  """Returns an operation that acts only for a group's last micro-batch."""
  return tracing.when(
    tf.equal(index + 1, count), lambda: [act(), *(work() for work in postponed)]
  )


def next_index(count: int) -> tf.Tensor:
  """Returns a micro-batch's place in its group, by counting the calls.

  It is for an optimizer, which must be in a loop of whole groups.
  """
  counter = variables.hidden(tf.int32, [])
  index = counter.read_value()
  with tf.control_dependencies([_store(counter, (index + 1) % count)]):
    index = tf.identity(index)
  loop = loops.innermost()
  if loop is None:
    fault = "is not inside a training loop. Call it from ipu.loops.repeat"
  elif not loop.is_counted:
    fault = "has an unexpected callsite: a loop of unknown length. Use repeat"
  elif (loop.count or 0) % count:
    fault = (
      f"is in a loop of {loop.count} iterations. Choose a number that evenly "
      "divides those"
    )
  else:
    return index
  error = errors.failed_precondition(
    f"A gradient accumulation operation with {count} number of mini batches "
    f"{fault}."
  )
  return markers.refused(index, error)


@contextlib.contextmanager
def collecting_postponed() -> Iterator[list[Postponed]]:
  """Yields a list of the work that gradients leave for the next update."""
  work: list[Postponed] = []
  token = _postponed.set(work)
  try:
    yield work
  finally:
    _postponed.reset(token)


def postponed_work() -> list[Postponed] | None:
  """Returns that list, or None if the gradients are not to be accumulated."""
  return _postponed.get()


def _store(buffer: tf.Variable, value: tf.Tensor) -> tf.Operation | None:
  return buffer.assign(value, read_value=False)
