"""Poplar's recurrent and normalization ops."""

from __future__ import annotations

import collections
import json
from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import cells
from ipu_tensorflow_addons.backends.portable import normalization, recurrent
from ipu_tensorflow_addons.ipu_model.ipu.ops import guards

_Lstm = collections.namedtuple("_Lstm", "output output_c_state intermediates")
_Gru = collections.namedtuple("_Gru", "output intermediates")
_Norm = collections.namedtuple("_Norm", "output mean inv_std_dev")
_Statistics = collections.namedtuple("_Statistics", "mean inv_std_dev")


def _check_options(*texts: str | None) -> None:
  for text in texts:
    proportion = float(
      json.loads(text or "{}").get("availableMemoryProportion", 0)
    )
    if proportion < 0:
      raise tf.errors.InternalError(
        None,
        None,
        f"Invalid availableMemoryProportion {proportion}: Value must be "
        "greater than or equal to 0.",
      )


def _recur(gates: int, state: Sequence[Any], op: dict[str, Any]) -> Any:
  """Runs an LSTM or a GRU, given all the arguments of its op."""
  inputs, units = (
    guards.data(op["inputs"], "A recurrent op"),
    op["num_channels"],
  )
  steps, batch, features = inputs.shape
  _check_options(op["options"], op["options_bwd"])
  for name in (op["activation"], op["recurrent_activation"]):
    if name not in recurrent.ACTIVATIONS:
      raise guards.invalid(f"Invalid activation type {name!r}.")

  def checked(name: str, value: Any, *shape: int) -> tf.Tensor:
    return guards.shape(name, tf.convert_to_tensor(value, inputs.dtype), shape)

  state = [checked("The initial state", part, batch, units) for part in state]
  kernel = checked("kernel", op["kernel"], features + units, gates * units)
  if op.get("reset_after"):
    biases = tf.unstack(
      checked("biases", op["biases"], gates, 2, units), axis=1
    )
  else:
    biases = [checked("biases", op["biases"], gates, units), None]
  bias, recurrent_bias = (
    b if b is None else tf.reshape(b, [-1]) for b in biases
  )
  cell = cells.Cell(
    kernel[:features],
    kernel[features:],
    bias,
    recurrent_bias,
    op["activation"],
    op["recurrent_activation"],
  )
  mask = attention = None
  if "seq_len" in op:
    lengths = guards.shape(
      "seq_len", tf.convert_to_tensor(op["seq_len"], tf.int32), [batch]
    )
    mask = tf.transpose(tf.sequence_mask(lengths, steps))
  if "att_score" in op:
    attention = checked("att_score", op["att_score"], steps, batch)

  if gates == 4:
    outputs, state = recurrent.lstm(cell, inputs, state, mask, None)
  else:
    outputs, state = recurrent.gru(cell, inputs, state, mask, None, attention)
  if mask is not None:
    outputs *= tf.cast(mask, outputs.dtype)[..., None]
  results = [outputs, *state[1:]]
  if not op["is_training"]:
    reason = (
      "To take a recurrent op's gradient, is_training must be set to True."
    )
    results = [guards.without_gradient(y, ValueError(reason)) for y in results]
  results.append(tf.zeros([0], inputs.dtype))
  return _Lstm(*results) if gates == 4 else _Gru(*results)


def popnn_lstm_layer(
  inputs: Any, input_h_state: Any, input_c_state: Any, kernel: Any, biases: Any,
  activation: str, recurrent_activation: str, num_channels: int,
  is_training: bool, partials_dtype: Any = tf.float32, options: str = "{}",
  options_bwd: str = "{}", name: str | None = None,
) -> Any:  # fmt: skip
  return _recur(4, [input_h_state, input_c_state], locals())


def popnn_dynamic_lstm_layer(
  inputs: Any, input_h_state: Any, input_c_state: Any, kernel: Any, biases: Any,
  seq_len: Any, activation: str, recurrent_activation: str, num_channels: int,
  is_training: bool, preserve_final_state: bool = False,
  partials_dtype: Any = tf.float32, options: str = "{}",
  options_bwd: str = "{}", name: str | None = None,
) -> Any:  # fmt: skip
  return _recur(4, [input_h_state, input_c_state], locals())


def popnn_gru_layer(
  inputs: Any, initial_state: Any, kernel: Any, biases: Any, activation: str,
  recurrent_activation: str, num_channels: int, is_training: bool,
  partials_dtype: Any = tf.float32, reset_after: bool = False,
  options: str = "{}", options_bwd: str = "{}", name: str | None = None,
) -> Any:  # fmt: skip
  return _recur(3, [initial_state], locals())


def popnn_dynamic_gru_layer(
  inputs: Any, initial_state: Any, kernel: Any, biases: Any, seq_len: Any,
  activation: str, recurrent_activation: str, num_channels: int,
  is_training: bool, partials_dtype: Any = tf.float32,
  reset_after: bool = False, options: str = "{}", options_bwd: str = "{}",
  name: str | None = None,
) -> Any:  # fmt: skip
  return _recur(3, [initial_state], locals())


def popnn_augru_layer(
  inputs: Any, initial_state: Any, kernel: Any, biases: Any, seq_len: Any,
  att_score: Any, activation: str, recurrent_activation: str, num_channels: int,
  is_training: bool, partials_dtype: Any = tf.float32,
  reset_after: bool = False, options: str = "{}", options_bwd: str = "{}",
  name: str | None = None,
) -> Any:  # fmt: skip
  return _recur(3, [initial_state], locals())


def _group_of(channels: int, groups: int, strided: bool) -> tf.Tensor:
  index = tf.range(channels)
  return index % groups if strided else index // (channels // groups)


def _by_channel(inputs: tf.Tensor, data_format: str) -> tf.Tensor:
  """Returns `[B, positions, C]`, in float32."""
  inputs, batch = tf.cast(inputs, tf.float32), inputs.shape[0]
  if data_format == "NCHW":
    return tf.transpose(
      tf.reshape(inputs, [batch, inputs.shape[1], -1]), [0, 2, 1]
    )
  return tf.reshape(inputs, [batch, -1, inputs.shape[-1]])


def popnn_group_norm_statistics(
  inputs: Any, data_format: str, epsilon: float, num_groups: int,
  strided_channel_grouping: bool = True, name: str | None = None,
) -> Any:  # fmt: skip
  inputs = guards.data(inputs, "Group normalization")
  values = _by_channel(inputs, data_format)
  order = tf.argsort(
    _group_of(values.shape[2], num_groups, strided_channel_grouping)
  )
  values = tf.transpose(tf.gather(values, order, axis=2), [0, 2, 1])
  mean, variance = tf.nn.moments(
    tf.reshape(values, [inputs.shape[0] * num_groups, -1]), [1]
  )
  statistics = (mean, tf.math.rsqrt(variance + epsilon))
  return _Statistics(
    *(tf.stop_gradient(tf.cast(s, inputs.dtype)) for s in statistics)
  )


def popnn_group_norm_training(
  inputs: Any, gamma: Any, beta: Any, data_format: str, epsilon: float,
  num_groups: int, strided_channel_grouping: bool = True,
  name: str | None = None,
) -> Any:  # fmt: skip
  inputs, strided = (
    guards.data(inputs, "Group normalization"),
    strided_channel_grouping,
  )
  gamma, beta = (tf.convert_to_tensor(w, inputs.dtype) for w in (gamma, beta))
  return _Norm(
    normalization.group_norm(
      inputs, gamma, beta, num_groups, data_format == "NCHW", strided, epsilon
    ),
    *popnn_group_norm_statistics(
      inputs, data_format, epsilon, num_groups, strided
    ),
  )


def popnn_group_norm_inference(
  inputs: Any, gamma: Any, beta: Any, mean: Any, inv_std_dev: Any,
  data_format: str, epsilon: float, num_groups: int,
  strided_channel_grouping: bool = True, name: str | None = None,
) -> tf.Tensor:  # fmt: skip
  inputs = guards.data(inputs, "Group normalization")
  values = _by_channel(inputs, data_format)
  group = _group_of(values.shape[2], num_groups, strided_channel_grouping)
  mean, inv_std_dev = (
    tf.gather(
      tf.reshape(tf.cast(s, tf.float32), [-1, 1, num_groups]), group, axis=2
    )
    for s in (mean, inv_std_dev)
  )
  values = tf.cast((values - mean) * inv_std_dev, inputs.dtype) * gamma + beta
  if data_format == "NCHW":
    values = tf.transpose(values, [0, 2, 1])
  reason = LookupError("No gradient defined for PopnnGroupNormInference.")
  return guards.without_gradient(tf.reshape(values, inputs.shape), reason)
