"""Recurrent networks in stock TensorFlow.

The inputs of all steps are projected in one product before the loop, which
leaves only the recurrent product inside it.
"""

from __future__ import annotations

import dataclasses
from typing import Callable, ClassVar, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import cells
from ipu_tensorflow_addons.backends.portable import recurrence, tensors
from ipu_tensorflow_addons.backends.portable.recurrence import Multiply, State

ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
  # Poplar's and Keras 2's. Keras 3 gives this name to the next function.
  "hard_sigmoid": lambda x: tf.clip_by_value(0.2 * x + 0.5, 0, 1),
  "keras3_hard_sigmoid": lambda x: tf.nn.relu6(x + 3) / 6,
  "relu": tf.nn.relu,
  "sigmoid": tf.sigmoid,
  "softmax": tf.nn.softmax,
  "tanh": tf.tanh,
}


@dataclasses.dataclass(frozen=True)
class _Step:
  """Its constant, if it has one, is the dropout on the state."""

  activation: str
  recurrent_activation: str

  def _activate(self, values: tf.Tensor) -> tf.Tensor:
    return ACTIVATIONS[self.activation](values)

  def _gate(self, values: tf.Tensor) -> tf.Tensor:
    return ACTIVATIONS[self.recurrent_activation](values)


def _thinned(h: tf.Tensor, dropout: State) -> tf.Tensor:
  return h * dropout[0] if dropout else h


@dataclasses.dataclass(frozen=True)
class _LstmStep(_Step):
  ADDS_SLICE: ClassVar[bool] = True

  def __call__(
    self, state: State, slices: State, constants: State, multiply: Multiply
  ) -> State:
    h, c = state
    total = slices[0] + multiply(0, _thinned(h, constants))
    i, f, g, o = tf.split(total, 4, axis=1)
    c = self._gate(f) * c + self._gate(i) * self._activate(g)
    return self._gate(o) * self._activate(c), c


@dataclasses.dataclass(frozen=True)
class _GruStep(_Step):
  ADDS_SLICE: ClassVar[bool] = False

  reset_after: bool

  def __call__(
    self, state: State, slices: State, constants: State, multiply: Multiply
  ) -> State:
    (h,), (projected, *score) = state, slices
    seen = _thinned(h, constants)
    x_z, x_r, x_n = tf.split(projected, 3, axis=1)
    if self.reset_after:
      h_z, h_r, h_n = tf.split(multiply(0, seen), 3, axis=1)
      h_n *= self._gate(x_r + h_r)
    else:
      h_z, h_r = tf.split(multiply(0, seen), 2, axis=1)
      h_n = multiply(1, self._gate(x_r + h_r) * seen)
    z = self._gate(x_z + h_z)
    if score:
      z *= 1 - score[0]
    return (z * h + (1 - z) * self._activate(x_n + h_n),)


def _run(
  step: recurrence.Step,
  state: Sequence[tf.Tensor],
  sequences: Sequence[tf.Tensor],
  weights: Sequence[Sequence[tf.Tensor]],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  """Returns h after each step, and the last state."""
  dtype = state[0].dtype
  dropout = [] if state_dropout is None else [state_dropout]
  state, weights, dropout = tf.nest.map_structure(
    tensors.widen, (state, weights, dropout)
  )
  last, outputs = recurrence.scan(
    step, state, sequences, weights, mask, dropout
  )
  return tf.cast(outputs, dtype), tuple(tf.cast(part, dtype) for part in last)


def lstm(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  step = _LstmStep(cell.activation, cell.recurrent_activation)
  sequences = [tensors.matmul(inputs, cell.kernel, cell.bias)]
  weights = [[cell.recurrent_kernel]]
  return _run(step, state, sequences, weights, mask, state_dropout)


def gru(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
  attention: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  reset_after = cell.recurrent_bias is not None
  step = _GruStep(cell.activation, cell.recurrent_activation, reset_after)
  sequences = [tensors.matmul(inputs, cell.kernel, cell.bias)]
  if attention is not None:
    sequences.append(tensors.widen(attention)[..., None])
  if reset_after:
    weights = [[cell.recurrent_kernel, cell.recurrent_bias]]
  else:
    widths = [2 * cell.units, cell.units]
    weights = [[w] for w in tf.split(cell.recurrent_kernel, widths, axis=1)]
  return _run(step, state, sequences, weights, mask, state_dropout)
