"""LSTM, GRU and AUGRU in stock TensorFlow.

The inputs of all steps are projected in one product before the loop, which
leaves only the recurrent product inside it. `ops.recurrent.run` describes the
arguments.
"""

from __future__ import annotations

import dataclasses
from typing import Callable, ClassVar, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import cells
from ipu_tensorflow_addons.backends.portable import cell_scan, tensors
from ipu_tensorflow_addons.backends.portable.loops import State
from ipu_tensorflow_addons.backends.portable.speed import compiled_scan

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
class _LstmStep:
  """A `cell_scan.Step`, whose one slice is the projected input."""

  ADDS_SLICE_TO_PRODUCT: ClassVar[bool] = True

  activation: str
  recurrent_activation: str

  def __call__(
    self,
    state: State,
    slices: Sequence[tf.Tensor],
    dropout: tf.Tensor | None,
    multiply: cell_scan.Multiply,
  ) -> State:
    activate = ACTIVATIONS[self.activation]
    gate = ACTIVATIONS[self.recurrent_activation]
    h, c = state
    dropped_h = h if dropout is None else h * dropout
    i, f, g, o = tf.split(slices[0] + multiply(0, dropped_h), 4, axis=1)
    c = gate(f) * c + gate(i) * activate(g)
    return gate(o) * activate(c), c


@dataclasses.dataclass(frozen=True)
class _GruStep:
  """A `cell_scan.Step`. After the projected input may come AUGRU's score."""

  ADDS_SLICE_TO_PRODUCT: ClassVar[bool] = False

  activation: str
  recurrent_activation: str
  reset_after: bool

  def __call__(
    self,
    state: State,
    slices: Sequence[tf.Tensor],
    dropout: tf.Tensor | None,
    multiply: cell_scan.Multiply,
  ) -> State:
    activate = ACTIVATIONS[self.activation]
    gate = ACTIVATIONS[self.recurrent_activation]
    (h,) = state
    projected, *attention = slices
    dropped_h = h if dropout is None else h * dropout
    x_z, x_r, x_n = tf.split(projected, 3, axis=1)
    if self.reset_after:
      h_z, h_r, h_n = tf.split(multiply(0, dropped_h), 3, axis=1)
      h_n *= gate(x_r + h_r)
    else:
      h_z, h_r = tf.split(multiply(0, dropped_h), 2, axis=1)
      h_n = multiply(1, gate(x_r + h_r) * dropped_h)
    z = gate(x_z + h_z)
    if attention:
      z *= 1 - attention[0]
    return (z * h + (1 - z) * activate(x_n + h_n),)


def lstm(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  """Returns h after each step, `[T, B, U]`, and the last h and c."""
  step = _LstmStep(cell.activation, cell.recurrent_activation)
  sequences = [tensors.matmul(inputs, cell.kernel, cell.bias)]
  weights = [[cell.recurrent_kernel]]
  return _scan(step, state, sequences, weights, mask, state_dropout)


def gru(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
  attention: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  """Returns h after each step, `[T, B, U]`, and a tuple of the last h."""
  reset_after = cell.recurrent_bias is not None
  step = _GruStep(cell.activation, cell.recurrent_activation, reset_after)
  sequences = [tensors.matmul(inputs, cell.kernel, cell.bias)]
  if attention is not None:
    sequences.append(tensors.widen(attention)[..., None])
  if reset_after:
    weights = [[cell.recurrent_kernel, cell.recurrent_bias]]
  else:
    gates_kernel, candidate_kernel = tf.split(
      cell.recurrent_kernel, [2 * cell.units, cell.units], axis=1
    )
    weights = [[gates_kernel], [candidate_kernel]]
  return _scan(step, state, sequences, weights, mask, state_dropout)


def _scan(
  step: cell_scan.Step,
  state: Sequence[tf.Tensor],
  sequences: Sequence[tf.Tensor],
  weights: list[list[tf.Tensor]],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  """Scans in at least float32, and returns results of the state's dtype."""
  dtype = state[0].dtype
  inputs = cell_scan.Inputs(
    state=tuple(tensors.widen(part) for part in state),
    sequences=tuple(sequences),
    weights=tf.nest.map_structure(tensors.widen, weights),
  )
  constants = cell_scan.Constants(
    mask=() if mask is None else (mask,),
    dropout=() if state_dropout is None else (tensors.widen(state_dropout),),
  )
  state, outputs = compiled_scan.scan(step, inputs, constants)
  return tf.cast(outputs, dtype), tuple(tf.cast(part, dtype) for part in state)
