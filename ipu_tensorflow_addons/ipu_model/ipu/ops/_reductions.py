"""The operators by which a collective combines its members' values."""

from __future__ import annotations

from typing import Callable, Collection

import tensorflow as tf

_PREFIX = "COLLECTIVE_OP_"


def _logical(reduce: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
  return lambda x, axis: tf.cast(reduce(tf.cast(x, tf.bool), axis), x.dtype)


_OPERATORS = {
  "ADD": tf.reduce_sum,
  "MEAN": tf.reduce_mean,
  "MUL": tf.reduce_prod,
  "MIN": tf.reduce_min,
  "MAX": tf.reduce_max,
  "LOGICAL_AND": _logical(tf.reduce_all),
  "LOGICAL_OR": _logical(tf.reduce_any),
  "SQUARE_ADD": lambda x, axis: tf.reduce_sum(tf.square(x), axis),
}


def reduce(
  rows: tf.Tensor, op: str, own: int | tf.Tensor, without: Collection[str] = ()
) -> tf.Tensor:
  """Combines the members' values.

  Args:
    rows: `[members, ...]`.
    op: The operator's name, such as "COLLECTIVE_OP_ADD".
    own: The row that "COLLECTIVE_OP_LOCAL" gives, which combines nothing.
    without: The operators that this collective lacks.
  """
  names = [_PREFIX + x for x in [*_OPERATORS, "LOCAL"] if x not in without]
  if op not in names:
    raise ValueError(f"`op` must be one of {names}, but is {op!r}.")
  operator = _OPERATORS.get(op[len(_PREFIX) :])
  return operator(rows, 0) if operator else rows[own]


def blocks(vector: tf.Tensor, count: int) -> tf.Tensor:
  """Returns a vector as `count` rows, with zeros after its end."""
  padding = tf.zeros([-vector.shape.num_elements() % count], vector.dtype)
  return tf.reshape(tf.concat([vector, padding], 0), [count, -1])
