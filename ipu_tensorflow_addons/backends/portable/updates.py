"""Applies an optimizer's rule to a variable and its slots."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.portable import slot_storage, update_rules

# Wraps a function of tensors, so that an IPU shares its code between calls.
Outliner = Callable[[Callable[..., Nest]], Callable[..., Nest]]


class Update(NamedTuple):
  """One variable's update.

  Attributes:
    rule: One of `update_rules`.
    dtype: That of the rule's arithmetic, float32 or float64.
    settings: The rule's first argument.
    holds_squares: For each slot, whether it is a mean of squares.
    dither: From `slot_storage.dither`, or None if no slot has 16 bits.
    gradient: That of the weight.
    variables: The weight, and then its slots.
  """

  rule: update_rules.Rule
  dtype: tf.DType
  settings: Nest
  holds_squares: tuple[bool, ...]
  dither: tf.Tensor | None
  gradient: tf.Tensor
  variables: Sequence[tf.Variable]


def run(update: Update, outline: Outliner | None = None) -> tf.Operation:
  """Computes an update, and assigns to its weight and slots."""
  dtype = update.dtype

  def compute(
    gradient: tf.Tensor, weight: tf.Tensor, *stored: tf.Tensor
  ) -> list[tf.Tensor]:
    before = [
      slot_storage.decode(slot, dtype, is_square)
      for slot, is_square in zip(stored, update.holds_squares)
    ]
    change, *after = update.rule(
      update.settings, tf.cast(gradient, dtype), tf.cast(weight, dtype), *before
    )
    to_store = [
      slot_storage.encode(new, old, slot.dtype, is_square, update.dither)
      for new, old, slot, is_square in zip(
        after, before, stored, update.holds_squares
      )
    ]
    return [tf.cast(change, weight.dtype), *to_store]

  function = outline(compute) if outline else compute
  operands = [update.gradient, *update.variables]
  change, *values = function(*[tf.convert_to_tensor(x) for x in operands])
  weight, *slots = update.variables
  assignments = [weight.assign_add(change, read_value=False)]
  for slot, value in zip(slots, values):
    assignments.append(slot.assign(value, read_value=False))
  return tf.group(*assignments)


def gradient_descent(
  learning_rate: tf.Tensor, gradient: tf.Tensor, weight: tf.Variable
) -> tf.Operation:
  """Subtracts `learning_rate * gradient`, worked out in at least float32."""
  wide = tf.float32 if weight.dtype.size < 4 else weight.dtype
  change = tf.cast(learning_rate, wide) * tf.cast(gradient, wide)
  return weight.assign_sub(tf.cast(change, weight.dtype), read_value=False)


def share_a_device(variables: Sequence[tf.Variable]) -> bool:
  """Returns whether one kernel can change all of these variables."""
  return len({variable.device for variable in variables}) == 1
