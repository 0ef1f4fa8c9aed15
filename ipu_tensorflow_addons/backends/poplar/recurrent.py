"""Recurrent networks on Poplar."""

from __future__ import annotations

import json
from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import cells


def _shared_arguments(
  cell: cells.Cell, inputs: tf.Tensor, training: bool
) -> dict[str, Any]:
  """Returns the arguments that all of Poplar's recurrent operations take."""
  cell = cell.cast(inputs.dtype)
  biases = tf.reshape(cell.bias, [-1, cell.units])
  if cell.recurrent_bias is not None:
    biases = tf.stack(
      [biases, tf.reshape(cell.recurrent_bias, biases.shape)], 1
    )
  return {
    "inputs": inputs,
    "kernel": tf.concat([cell.kernel, cell.recurrent_kernel], 0),
    "biases": biases,
    "activation": cell.activation,
    "recurrent_activation": cell.recurrent_activation,
    "num_channels": cell.units,
    "is_training": training,
    "partials_dtype": cell.partials_dtype,
    "options": json.dumps(dict(cell.options or {})),
    "options_bwd": json.dumps(dict(cell.options_bwd or {})),
  }


def _final_h(
  outputs: tf.Tensor, initial: tf.Tensor, lengths: tf.Tensor | None
) -> tf.Tensor:
  """Returns the last valid output, because no operation returns the last h."""
  if lengths is None:
    return outputs[-1]
  history = tf.transpose(tf.concat([initial[None], outputs], 0), [1, 0, 2])
  return tf.gather(history, lengths, batch_dims=1)


def lstm(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  lengths: tf.Tensor | None,
  training: bool,
) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
  """Returns h after each step, `[T, B, U]`, and the last h and c."""
  from tensorflow.compiler.plugin.poplar.ops import gen_popnn_ops

  h, c = state
  arguments = _shared_arguments(cell, inputs, training)
  arguments.update(input_h_state=h, input_c_state=c)
  if lengths is None:
    outputs, final_c, _ = gen_popnn_ops.popnn_lstm_layer(**arguments)
  else:
    outputs, final_c, _ = gen_popnn_ops.popnn_dynamic_lstm_layer(
      seq_len=lengths, preserve_final_state=True, **arguments
    )
    # A sequence of no steps keeps its initial state.
    final_c = tf.where(lengths[:, None] > 0, final_c, c)
  return outputs, (_final_h(outputs, h, lengths), final_c)


def gru(
  cell: cells.Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor],
  lengths: tf.Tensor | None,
  training: bool,
  attention: tf.Tensor | None,
) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
  """Returns h after each step, `[T, B, U]`, and a tuple of the last h."""
  from tensorflow.compiler.plugin.poplar.ops import gen_popnn_ops

  (h,) = state
  arguments = _shared_arguments(cell, inputs, training)
  arguments.update(initial_state=h, reset_after=cell.recurrent_bias is not None)
  if attention is not None:
    outputs, _ = gen_popnn_ops.popnn_augru_layer(
      seq_len=lengths, att_score=attention, **arguments
    )
  elif lengths is not None:
    outputs, _ = gen_popnn_ops.popnn_dynamic_gru_layer(
      seq_len=lengths, **arguments
    )
  else:
    outputs, _ = gen_popnn_ops.popnn_gru_layer(**arguments)
  return outputs, (_final_h(outputs, h, lengths),)
