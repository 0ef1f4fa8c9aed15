"""Repeats a recurrent cell's step over T steps of B sequences, with U units."""

from __future__ import annotations

from typing import Callable, ClassVar, NamedTuple, Protocol, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import loops
from ipu_tensorflow_addons.backends.portable.loops import State

# `multiply(n, x)` applies the nth of a cell's recurrent weights to x.
Multiply = Callable[[int, tf.Tensor], tf.Tensor]


class Step(Protocol):
  """One step of a cell. It is hashable, and equal steps share compiled code."""

  # Whether all that it does with the first slice is to add the first product.
  ADDS_SLICE_TO_PRODUCT: ClassVar[bool]

  def __call__(
    self,
    state: State,
    slices: Sequence[tf.Tensor],
    dropout: tf.Tensor | None,
    multiply: Multiply,
  ) -> State:
    """Returns the next state. It calls `multiply` once for each n, in order."""


class Inputs(NamedTuple):
  """The arguments of a scan that get gradients.

  Attributes:
    state: The parts of the first state, each `[B, U]`.
    sequences: Each `[T, B, N]`, of which a step gets one slice.
    weights: For each product in a step, a kernel and perhaps a bias.
  """

  state: State
  sequences: tuple[tf.Tensor, ...]
  weights: list[list[tf.Tensor]]


class Constants(NamedTuple):
  """The arguments of a scan that get no gradient. Each is empty if not given.

  Attributes:
    mask: One tensor `[T, B]`. A step that is false leaves the state as it was.
    dropout: One tensor `[B, U]`, which every step is given.
  """

  mask: tuple[tf.Tensor, ...]
  dropout: tuple[tf.Tensor, ...]


def scan(
  step: Step, inputs: Inputs, constants: Constants
) -> tuple[State, tf.Tensor]:
  """Returns the last state, and its first part after each step, stacked."""
  count = len(inputs.sequences)

  def multiply(n: int, x: tf.Tensor) -> tf.Tensor:
    return affine(x, *inputs.weights[n])

  def body(state: State, *slices: tf.Tensor) -> State:
    data, mask = slices[:count], slices[count:]
    return masked_step(step, state, data, mask, constants.dropout, multiply)

  return loops.scan(body, inputs.state, [*inputs.sequences, *constants.mask])


def masked_step(
  step: Step,
  state: State,
  slices: Sequence[tf.Tensor],
  mask: Sequence[tf.Tensor],
  dropout: Sequence[tf.Tensor],
  multiply: Multiply,
) -> State:
  """Takes one step, in those sequences for which it is not masked.

  `mask` and `dropout` are as in `Constants`, but the mask is this step's `[B]`.
  """
  stepped = step(state, slices, dropout[0] if dropout else None, multiply)
  if not mask:
    return stepped
  is_valid = tf.expand_dims(mask[0], 1)
  return tuple(tf.where(is_valid, new, old) for new, old in zip(stepped, state))


def affine(
  x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None = None
) -> tf.Tensor:
  """Returns `x @ kernel`, plus the bias if there is one."""
  product = tf.matmul(x, kernel)
  return product if bias is None else product + bias
