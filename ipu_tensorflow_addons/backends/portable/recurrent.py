"""LSTM, GRU and AUGRU in stock TensorFlow.

The inputs of all steps are projected in one product before the loop, which
leaves only the recurrent product inside it. `ops.recurrent.run` describes the
arguments.
"""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import cells
from ipu_tensorflow_addons.backends.portable import derivatives, loops, tensors
from ipu_tensorflow_addons.backends.portable.loops import State

ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
  # Poplar's and Keras 2's. Keras 3 gives this name to the next function.
  "hard_sigmoid": lambda x: tf.clip_by_value(0.2 * x + 0.5, 0, 1),
  "keras3_hard_sigmoid": lambda x: tf.nn.relu6(x + 3) / 6,
  "relu": tf.nn.relu,
  "sigmoid": tf.sigmoid,
  "softmax": tf.nn.softmax,
  "tanh": tf.tanh,
}


class Activations(NamedTuple):
  """The names of the candidate's activation, and of the gates'."""

  candidate: str
  gates: str


@derivatives.vectorizable
def lstm_scan(
  activations: Activations,
  projected: tf.Tensor,
  kernel: tf.Tensor,
  state: State,
  mask: tf.Tensor | None,
  dropout: tf.Tensor | None,
) -> tuple[State, tf.Tensor]:
  """Returns the last h and c, and h after each step."""
  activate, gate = map(ACTIVATIONS.__getitem__, activations)

  def step(state: State, x: tf.Tensor) -> State:
    h, c = state
    dropped_h = h if dropout is None else h * dropout
    i, f, g, o = tf.split(x + tf.matmul(dropped_h, kernel), 4, axis=1)
    c = gate(f) * c + gate(i) * activate(g)
    return gate(o) * activate(c), c

  return _masked_scan(step, state, [projected], mask)


@derivatives.vectorizable
def gru_scan(
  activations: Activations,
  projected: tf.Tensor,
  kernel: tf.Tensor,
  recurrent_bias: tf.Tensor | None,
  h: tf.Tensor,
  attention: tf.Tensor | None,
  mask: tf.Tensor | None,
  dropout: tf.Tensor | None,
) -> tuple[State, tf.Tensor]:
  """Returns a tuple of the last h, and h after each step."""
  activate, gate = map(ACTIVATIONS.__getitem__, activations)
  if recurrent_bias is None:
    units = kernel.shape.as_list()[0]
    for_gates, for_candidate = tf.split(kernel, [2 * units, units], axis=1)

  def step(state: State, x: tf.Tensor, *score: tf.Tensor) -> State:
    (h,) = state
    dropped_h = h if dropout is None else h * dropout
    x_z, x_r, x_n = tf.split(x, 3, axis=1)
    if recurrent_bias is None:
      h_z, h_r = tf.split(tf.matmul(dropped_h, for_gates), 2, axis=1)
      h_n = tf.matmul(gate(x_r + h_r) * dropped_h, for_candidate)
    else:
      product = tf.matmul(dropped_h, kernel) + recurrent_bias
      h_z, h_r, h_n = tf.split(product, 3, axis=1)
      h_n *= gate(x_r + h_r)
    z = gate(x_z + h_z)
    if score:
      z *= 1 - score[0]
    return (z * h + (1 - z) * activate(x_n + h_n),)

  scores = [] if attention is None else [attention[..., None]]
  return _masked_scan(step, (h,), [projected, *scores], mask)


def _masked_scan(
  step: Callable[..., State],
  state: State,
  sequences: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
) -> tuple[State, tf.Tensor]:
  """Does as `loops.scan`, but a step that is masked leaves the state alone."""
  if mask is None:
    return loops.scan(step, state, sequences)

  def masked_step(
    state: State, is_step: tf.Tensor, *slices: tf.Tensor
  ) -> State:
    pairs = zip(step(state, *slices), state)
    return tuple(tf.where(tf.expand_dims(is_step, 1), *pair) for pair in pairs)

  return loops.scan(masked_step, state, [mask, *sequences])


def _widen(tensor: tf.Tensor | None) -> tf.Tensor | None:
  return None if tensor is None else tensors.widen(tensor)


def lstm(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  """Returns h after each step, `[T, B, U]`, and the last h and c."""
  dtype = state[0].dtype
  (h, c), history = lstm_scan(
    Activations(cell.activation, cell.recurrent_activation),
    tensors.matmul(inputs, cell.kernel, cell.bias),
    tensors.widen(cell.recurrent_kernel),
    tuple(map(tensors.widen, state)),
    mask,
    _widen(state_dropout),
  )
  return tf.cast(history, dtype), (tf.cast(h, dtype), tf.cast(c, dtype))


def gru(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
  attention: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  """Returns h after each step, `[T, B, U]`, and a tuple of the last h."""
  dtype = state[0].dtype
  (h,), history = gru_scan(
    Activations(cell.activation, cell.recurrent_activation),
    tensors.matmul(inputs, cell.kernel, cell.bias),
    tensors.widen(cell.recurrent_kernel),
    _widen(cell.recurrent_bias),
    tensors.widen(state[0]),
    _widen(attention),
    mask,
    _widen(state_dropout),
  )
  return tf.cast(history, dtype), (tf.cast(h, dtype),)
