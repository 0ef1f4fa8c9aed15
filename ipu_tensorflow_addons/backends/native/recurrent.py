"""The LSTM and the GRU, whose loops over time are in cc/recurrent.h."""

from __future__ import annotations

import dataclasses
from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import cells
from ipu_tensorflow_addons.backends.native import library, operations
from ipu_tensorflow_addons.backends.native.operations import (
  Tensors,
  given,
  given_mask,
)
from ipu_tensorflow_addons.backends.portable import recurrent, tensors
from ipu_tensorflow_addons.backends.portable.loops import State

# In the order of the library's `Activation`.
_ACTIVATIONS = (
  "tanh",
  "sigmoid",
  "relu",
  "hard_sigmoid",
  "keras3_hard_sigmoid",
)


@dataclasses.dataclass(frozen=True)
class _Scan(operations.Kernel):
  """Its inputs start with the projected inputs, the bias, the kernel and h."""

  SAVED_OUTPUTS = 1

  activation: float
  recurrent_activation: float

  def _activations(self) -> recurrent.Activations:
    return recurrent.Activations(
      _ACTIVATIONS[int(self.activation)],
      _ACTIVATIONS[int(self.recurrent_activation)],
    )

  def output_shapes(self, inputs: Tensors) -> list[tf.TensorShape]:
    history = inputs[0].shape[:2].concatenate(inputs[2].shape[:1])
    return [history, *[history[1:]] * (2 if self.NAME == "lstm" else 1)]

  def finish_gradients(self, gradients: Tensors, factors: Tensors) -> Tensors:
    pairs = zip(factors[::2], factors[1::2])
    blocks = [tf.matmul(x, dy, transpose_a=True) for x, dy in pairs]
    return [*gradients[:2], gradients[2] + tf.concat(blocks, 1), *gradients[3:]]


class _Lstm(_Scan):
  NAME, INPUTS, DIFFERENTIABLE = "lstm", 7, 5

  def plain(self, inputs: Tensors) -> Tensors:
    projected, bias, kernel, h, c, mask, dropout = inputs
    state, history = recurrent.lstm_scan(
      self._activations(),
      projected + bias,
      kernel,
      (h, c),
      given_mask(mask),
      given(dropout),
    )
    return [history, *state]

  def factor_widths(self, inputs: Tensors) -> list[int]:
    return inputs[2].shape.as_list()


class _Gru(_Scan):
  NAME, INPUTS, DIFFERENTIABLE = "gru", 8, 6

  def plain(self, inputs: Tensors) -> Tensors:
    projected, bias, kernel, h, recurrent_bias, attention, mask, dropout = (
      inputs
    )
    state, history = recurrent.gru_scan(
      self._activations(),
      projected + bias,
      kernel,
      given(recurrent_bias),
      h,
      given(attention),
      given_mask(mask),
      given(dropout),
    )
    return [history, *state]

  def factor_widths(self, inputs: Tensors) -> list[int]:
    units = inputs[2].shape.as_list()[0]
    return [units, 2 * units, units, units]


def _serves(cell: cells.Cell, inputs: tf.Tensor) -> bool:
  has_activations = {cell.activation, cell.recurrent_activation} <= set(
    _ACTIVATIONS
  )
  return has_activations and library.serves(tensors.wide_dtype(inputs.dtype))


def _scan(
  kind: type[_Scan],
  cell: cells.Cell,
  inputs: tf.Tensor,
  h: tf.Tensor,
  *others: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  kernel = kind(
    *map(_ACTIVATIONS.index, (cell.activation, cell.recurrent_activation))
  )
  operands = [
    operations.absent()
    if x is None
    else tf.cast(tf.convert_to_tensor(x), tf.float32)
    for x in (cell.bias, cell.recurrent_kernel, h, *others)
  ]
  results = operations.run(
    kernel, tensors.matmul(inputs, cell.kernel), *operands
  )
  history, *state = (tf.cast(x, h.dtype) for x in results)
  return history, tuple(state)


def lstm(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  if not _serves(cell, inputs):
    return recurrent.lstm(cell, inputs, state, mask, state_dropout)
  return _scan(_Lstm, cell, inputs, state[0], state[1], mask, state_dropout)


def gru(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  mask: tf.Tensor | None,
  state_dropout: tf.Tensor | None,
  attention: tf.Tensor | None,
) -> tuple[tf.Tensor, State]:
  if not _serves(cell, inputs):
    return recurrent.gru(cell, inputs, state, mask, state_dropout, attention)
  return _scan(
    _Gru,
    cell,
    inputs,
    state[0],
    cell.recurrent_bias,
    attention,
    mask,
    state_dropout,
  )
