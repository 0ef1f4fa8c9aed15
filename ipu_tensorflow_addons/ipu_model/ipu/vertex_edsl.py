"""`ipu.vertex_edsl`: the expressions of `custom_ops.codelet_expression_op`."""

from __future__ import annotations

import operator
from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike


class _Expression:
  """A value in an expression, which has only the operators of a codelet."""

  def __init__(self, evaluate: Callable[[tf.DType], tf.Tensor]) -> None:
    self.evaluate = evaluate

  def _with(self, function: Callable[..., Any], *others: Any) -> _Expression:
    if not all(isinstance(other, _Expression) for other in others):
      raise TypeError(
        "A codelet's expression can use only its arguments. Wrap a number in "
        "ipu.vertex_edsl.constant."
      )
    operands = [self, *others]
    return _Expression(
      lambda dtype: function(*(x.evaluate(dtype) for x in operands))
    )

  def __add__(self, other: _Expression) -> _Expression:
    return self._with(operator.add, other)

  def __sub__(self, other: _Expression) -> _Expression:
    return self._with(operator.sub, other)

  def __mul__(self, other: _Expression) -> _Expression:
    return self._with(operator.mul, other)

  def __abs__(self) -> _Expression:
    return self._with(tf.abs)

  def __neg__(self) -> _Expression:
    return self._with(operator.neg)

  __invert__ = __neg__


def constant(value: TensorLike) -> _Expression:
  """Returns a number as part of an expression."""
  return _Expression(lambda dtype: tf.cast(value, dtype))
