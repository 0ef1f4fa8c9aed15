"""Recurrent networks in stock TensorFlow.

The inputs of all steps are projected in one product before the loop, which
leaves only the recurrent product inside it.
"""

from __future__ import annotations

from typing import Callable, Sequence, Tuple

import tensorflow as tf

from ipu_tensorflow_addons.backends import cells
from ipu_tensorflow_addons.backends.portable import loops, tensors

_State = Tuple[tf.Tensor, ...]

ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
  # Poplar's and Keras 2's. Keras 3 has another function of this name.
  "hard_sigmoid": lambda x: tf.clip_by_value(0.2 * x + 0.5, 0, 1),
  "relu": tf.nn.relu,
  "sigmoid": tf.sigmoid,
  "softmax": tf.nn.softmax,
  "tanh": tf.tanh,
}


def _project(
  inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor
) -> tf.Tensor:
  return tensors.matmul(inputs, kernel) + tensors.widen(bias)


def _thinned(h: tf.Tensor, state_dropout: tf.Tensor | None) -> tf.Tensor:
  return h if state_dropout is None else h * tensors.widen(state_dropout)


def _run(
  step: Callable[..., _State],
  state: Sequence[tf.Tensor],
  sequences: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
) -> tuple[tf.Tensor, _State]:
  """Returns h after each step, and the last state. Masked steps keep it."""

  def masked_step(old: _State, valid: tf.Tensor, *slices: tf.Tensor) -> _State:
    new = step(old, *slices)
    return tuple(tf.where(valid, a, b) for a, b in zip(new, old))

  dtype = state[0].dtype
  wide_state = tuple(map(tensors.widen, state))
  if mask is None:
    last, outputs = loops.scan(step, wide_state, sequences)
  else:
    last, outputs = loops.scan(
      masked_step, wide_state, [mask[..., None], *sequences]
    )
  return tf.cast(outputs, dtype), tuple(tf.cast(part, dtype) for part in last)


def lstm(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
) -> tuple[tf.Tensor, _State]:
  activate, gate = (
    ACTIVATIONS[cell.activation],
    ACTIVATIONS[cell.recurrent_activation],
  )
  recurrent_kernel = tensors.widen(cell.recurrent_kernel)

  def step(state: _State, projected: tf.Tensor) -> _State:
    h, c = state
    total = projected + tf.matmul(_thinned(h, state_dropout), recurrent_kernel)
    i, f, g, o = tf.split(total, 4, axis=1)
    c = gate(f) * c + gate(i) * activate(g)
    return gate(o) * activate(c), c

  return _run(step, state, [_project(inputs, cell.kernel, cell.bias)], mask)


def gru(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
  attention: tf.Tensor | None,
) -> tuple[tf.Tensor, _State]:
  activate, gate = (
    ACTIVATIONS[cell.activation],
    ACTIVATIONS[cell.recurrent_activation],
  )
  recurrent_kernel = tensors.widen(cell.recurrent_kernel)
  if cell.recurrent_bias is None:
    gates_kernel, candidate_kernel = tf.split(
      recurrent_kernel, [2 * cell.units, cell.units], axis=1
    )
  else:
    recurrent_bias = tensors.widen(cell.recurrent_bias)

  def step(state: _State, projected: tf.Tensor, *score: tf.Tensor) -> _State:
    (h,) = state
    seen = _thinned(h, state_dropout)
    x_z, x_r, x_n = tf.split(projected, 3, axis=1)
    if cell.recurrent_bias is None:
      h_z, h_r = tf.split(tf.matmul(seen, gates_kernel), 2, axis=1)
      h_n = tf.matmul(gate(x_r + h_r) * seen, candidate_kernel)
    else:
      recurrent = tf.matmul(seen, recurrent_kernel) + recurrent_bias
      h_z, h_r, h_n = tf.split(recurrent, 3, axis=1)
      h_n *= gate(x_r + h_r)
    z = gate(x_z + h_z)
    if score:
      z *= 1 - score[0]
    return (z * h + (1 - z) * activate(x_n + h_n),)

  sequences = [_project(inputs, cell.kernel, cell.bias)]
  if attention is not None:
    sequences.append(tensors.widen(attention)[..., None])
  return _run(step, state, sequences, mask)
