"""Combines the gradients of several micro-batches into one update."""

from __future__ import annotations

import enum
from typing import Any, Callable, Iterable, Sequence, Tuple, Union

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, Variable
from ipu_tensorflow_addons.ipu_model.runtime import enums

Gradient = Union[tf.Tensor, tf.IndexedSlices, None]
GradsAndVars = Iterable[Tuple[Gradient, Variable]]
# A dtype, a function from a weight to a dtype, or None for the weight's own.
AccumulatorDType = Union[DTypeLike, Callable[[Variable], DTypeLike], None]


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
    self, total: tf.Tensor, gradient: Gradient, index: tf.Tensor, count: int
  ) -> tf.Tensor:
    """Returns `total` with one more gradient in it.

    Args:
      total: The result so far, which starts at zero. Its dtype is kept.
      gradient: That of one micro-batch.
      index: The micro-batch's place in its group, from 0.
      count: The number of micro-batches in the group.
    """
    gradient = tf.cast(tf.convert_to_tensor(gradient), total.dtype)
    if self is GradientAccumulationReductionMethod.RUNNING_MEAN:
      return total + (gradient - total) / tf.cast(index + 1, total.dtype)
    if self is GradientAccumulationReductionMethod.MEAN:
      return total + gradient / count
    return total + gradient


def accumulator_dtype(dtype: AccumulatorDType, weight: Variable) -> tf.DType:
  """Returns the dtype in which a weight's gradients are accumulated."""
  if callable(dtype) and not isinstance(dtype, type):
    dtype = dtype(weight)
  return tf.as_dtype(dtype or weight.dtype)


class Accumulator:
  """Keeps gradients in variables, and applies them once in `count` calls."""

  def __init__(
    self,
    count: int,
    method: GradientAccumulationReductionMethod | str,
    dtype: AccumulatorDType,
  ) -> None:
    if count < 1:
      raise ValueError(f"`num_mini_batches` must be positive, but is {count}.")
    self._count = count
    self._dtype = dtype
    self._method = GradientAccumulationReductionMethod.parse(method)
    # The number of gradients seen since the last update, and then their totals.
    self._variables: list[tf.Variable] = []

  def apply(
    self, grads_and_vars: GradsAndVars, update: Callable[[GradsAndVars], Any]
  ) -> tf.Operation:
    """Adds gradients to the totals, and calls `update` if that ends a group."""
    pairs = [pair for pair in grads_and_vars if pair[0] is not None]
    gradients, weights = zip(*pairs)
    if not self._variables:
      self._variables = self._make_variables(weights)
    counter, *accumulators = self._variables
    index = counter.read_value()
    totals = [
      self._method.add(accumulator.read_value(), gradient, index, self._count)
      for accumulator, gradient in zip(accumulators, gradients)
    ]

    def update_and_reset() -> tf.Tensor:
      updated = update(
        [(tf.cast(total, w.dtype), w) for total, w in zip(totals, weights)]
      )
      dependencies = [updated] if isinstance(updated, tf.Operation) else []
      with tf.control_dependencies(dependencies):
        return self._store(tf.constant(0), map(tf.zeros_like, totals))

    stored = tf.cond(
      index + 1 < self._count,
      lambda: self._store(index + 1, totals),
      update_and_reset,
    )
    return tf.group(stored)

  def _store(self, seen: tf.Tensor, totals: Iterable[tf.Tensor]) -> tf.Tensor:
    """Assigns the variables, and returns a tensor that waits for that."""
    assignments = [
      variable.assign(value)
      for variable, value in zip(self._variables, [seen, *totals])
    ]
    with tf.control_dependencies(assignments):
      return tf.constant(0)

  def _make_variables(self, weights: Sequence[Variable]) -> list[tf.Variable]:
    with tf.init_scope():
      totals = [
        tf.zeros(w.shape, accumulator_dtype(self._dtype, w)) for w in weights
      ]
      return [
        tf.compat.v1.Variable(
          value, trainable=False, use_resource=True, name="accumulator"
        )
        for value in [tf.constant(0), *totals]
      ]
