"""Poplar's recurrent and normalization operations, as the SDK generates them.

The recurrent ones run G gates over B sequences of T steps, from I features to U
units. An LSTM has 4 gates and a GRU has 3.

  inputs: `[T, B, I]`, time-major.
  A state: `[B, U]`.
  kernel: `[I + U, G * U]`, with the rows for the inputs first.
  biases: `[G, U]`, or `[G, 2, U]` for a GRU with `reset_after`.
  seq_len: `[B]`. The outputs after a sequence's end are zero.
  att_score: `[T, B]`.
  num_channels: U.
  options, options_bwd: Poplar's options, as JSON.

Group normalization has a mean and an inverse standard deviation for each of the
`B * num_groups` groups in a batch. `data_format` is "NCHW" or "NHWC".
"""

from __future__ import annotations

import json
from typing import NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, TensorLike
from ipu_tensorflow_addons.backends import cells
from ipu_tensorflow_addons.backends.native import normalization
from ipu_tensorflow_addons.backends.native import recurrent as native
from ipu_tensorflow_addons.backends.portable import recurrent
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.runtime import errors

_LSTM_GATES = 4
_GRU_GATES = 3


class _LstmOutputs(NamedTuple):
  output: tf.Tensor
  output_c_state: tf.Tensor
  intermediates: tf.Tensor


class _GruOutputs(NamedTuple):
  output: tf.Tensor
  intermediates: tf.Tensor


class _NormOutputs(NamedTuple):
  output: tf.Tensor
  mean: tf.Tensor
  inv_std_dev: tf.Tensor


class _Statistics(NamedTuple):
  mean: tf.Tensor
  inv_std_dev: tf.Tensor


def popnn_lstm_layer(
  inputs: TensorLike,
  input_h_state: TensorLike,
  input_c_state: TensorLike,
  kernel: TensorLike,
  biases: TensorLike,
  activation: str,
  recurrent_activation: str,
  num_channels: int,
  is_training: bool,
  partials_dtype: DTypeLike = tf.float32,
  options: str = "{}",
  options_bwd: str = "{}",
  name: str | None = None,
) -> _LstmOutputs:
  """Runs an LSTM over sequences that all have T steps."""
  return popnn_dynamic_lstm_layer(
    inputs,
    input_h_state,
    input_c_state,
    kernel,
    biases,
    seq_len=None,
    activation=activation,
    recurrent_activation=recurrent_activation,
    num_channels=num_channels,
    is_training=is_training,
    options=options,
    options_bwd=options_bwd,
  )


def popnn_dynamic_lstm_layer(
  inputs: TensorLike,
  input_h_state: TensorLike,
  input_c_state: TensorLike,
  kernel: TensorLike,
  biases: TensorLike,
  seq_len: TensorLike | None,
  activation: str,
  recurrent_activation: str,
  num_channels: int,
  is_training: bool,
  preserve_final_state: bool = False,
  partials_dtype: DTypeLike = tf.float32,
  options: str = "{}",
  options_bwd: str = "{}",
  name: str | None = None,
) -> _LstmOutputs:
  """Runs an LSTM over sequences that each have their own length."""
  inputs = _guards.check_input(inputs, "A recurrent op")
  _check_options(options, options_bwd)
  _check_activations(activation, recurrent_activation)
  state = _check_state([input_h_state, input_c_state], inputs, num_channels)
  weights = _split_weights(kernel, biases, inputs, _LSTM_GATES, num_channels)
  cell = cells.Cell(*weights, activation, recurrent_activation)
  mask = _mask_for(seq_len, inputs)

  outputs, (_, final_c) = native.lstm(cell, inputs, state, mask, None)
  return _LstmOutputs(
    _differentiable_if(is_training, _zero_padding(outputs, mask)),
    _differentiable_if(is_training, final_c),
    intermediates=tf.zeros([0], inputs.dtype),
  )


def popnn_gru_layer(
  inputs: TensorLike,
  initial_state: TensorLike,
  kernel: TensorLike,
  biases: TensorLike,
  activation: str,
  recurrent_activation: str,
  num_channels: int,
  is_training: bool,
  partials_dtype: DTypeLike = tf.float32,
  reset_after: bool = False,
  options: str = "{}",
  options_bwd: str = "{}",
  name: str | None = None,
) -> _GruOutputs:
  """Runs a GRU over sequences that all have T steps."""
  return popnn_dynamic_gru_layer(
    inputs,
    initial_state,
    kernel,
    biases,
    seq_len=None,
    activation=activation,
    recurrent_activation=recurrent_activation,
    num_channels=num_channels,
    is_training=is_training,
    reset_after=reset_after,
    options=options,
    options_bwd=options_bwd,
  )


def popnn_dynamic_gru_layer(
  inputs: TensorLike,
  initial_state: TensorLike,
  kernel: TensorLike,
  biases: TensorLike,
  seq_len: TensorLike | None,
  activation: str,
  recurrent_activation: str,
  num_channels: int,
  is_training: bool,
  partials_dtype: DTypeLike = tf.float32,
  reset_after: bool = False,
  options: str = "{}",
  options_bwd: str = "{}",
  name: str | None = None,
) -> _GruOutputs:
  """Runs a GRU over sequences that each have their own length."""
  return popnn_augru_layer(
    inputs,
    initial_state,
    kernel,
    biases,
    seq_len,
    att_score=None,
    activation=activation,
    recurrent_activation=recurrent_activation,
    num_channels=num_channels,
    is_training=is_training,
    reset_after=reset_after,
    options=options,
    options_bwd=options_bwd,
  )


def popnn_augru_layer(
  inputs: TensorLike,
  initial_state: TensorLike,
  kernel: TensorLike,
  biases: TensorLike,
  seq_len: TensorLike | None,
  att_score: TensorLike | None,
  activation: str,
  recurrent_activation: str,
  num_channels: int,
  is_training: bool,
  partials_dtype: DTypeLike = tf.float32,
  reset_after: bool = False,
  options: str = "{}",
  options_bwd: str = "{}",
  name: str | None = None,
) -> _GruOutputs:
  """Runs a GRU whose update gate is scaled by a score of attention."""
  inputs = _guards.check_input(inputs, "A recurrent op")
  _check_options(options, options_bwd)
  _check_activations(activation, recurrent_activation)
  state = _check_state([initial_state], inputs, num_channels)
  weights = _split_weights(
    kernel, biases, inputs, _GRU_GATES, num_channels, reset_after
  )
  cell = cells.Cell(*weights, activation, recurrent_activation)
  mask = _mask_for(seq_len, inputs)
  if att_score is not None:
    att_score = _guards.check_operand(
      "att_score", att_score, inputs.dtype, inputs.shape[:2]
    )

  outputs, _ = native.gru(cell, inputs, state, mask, None, att_score)
  return _GruOutputs(
    _differentiable_if(is_training, _zero_padding(outputs, mask)),
    intermediates=tf.zeros([0], inputs.dtype),
  )


def _check_options(*options: str | None) -> None:
  for text in options:
    values = json.loads(text or "{}")
    proportion = float(values.get("availableMemoryProportion", 0))
    if proportion < 0:
      raise tf.errors.InternalError(
        None,
        None,
        f"Invalid availableMemoryProportion {proportion}: Value must be "
        "greater than or equal to 0.",
      )


def _check_activations(*names: str) -> None:
  for name in names:
    if name not in recurrent.ACTIVATIONS:
      raise errors.invalid_argument(f"Invalid activation type {name!r}.")


def _check_state(
  state: Sequence[TensorLike], inputs: tf.Tensor, units: int
) -> list[tf.Tensor]:
  shape = [inputs.shape[1], units]
  return [
    _guards.check_operand("The initial state", part, inputs.dtype, shape)
    for part in state
  ]


def _split_weights(
  kernel: TensorLike,
  biases: TensorLike,
  inputs: tf.Tensor,
  gates: int,
  units: int,
  reset_after: bool = False,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor | None]:
  """Returns a `Cell`'s kernel, recurrent kernel, bias and recurrent bias."""
  _, _, features = inputs.shape
  kernel_shape = [features + units, gates * units]
  bias_shape = [gates, 2, units] if reset_after else [gates, units]
  kernel = _guards.check_operand("kernel", kernel, inputs.dtype, kernel_shape)
  biases = _guards.check_operand("biases", biases, inputs.dtype, bias_shape)
  if reset_after:
    bias, recurrent_bias = tf.unstack(biases, axis=1)
    recurrent_bias = tf.reshape(recurrent_bias, [-1])
  else:
    bias, recurrent_bias = biases, None
  bias = tf.reshape(bias, [-1])
  return kernel[:features], kernel[features:], bias, recurrent_bias


def _mask_for(
  seq_len: TensorLike | None, inputs: tf.Tensor
) -> tf.Tensor | None:
  """Returns `[T, B]`, true within each sequence, or None without lengths."""
  if seq_len is None:
    return None
  steps, batch, _ = inputs.shape
  lengths = _guards.check_operand("seq_len", seq_len, tf.int32, [batch])
  return tf.transpose(tf.sequence_mask(lengths, steps))


def _zero_padding(outputs: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
  if mask is None:
    return outputs
  return outputs * tf.cast(mask, outputs.dtype)[..., None]


def _differentiable_if(is_training: bool, result: tf.Tensor) -> tf.Tensor:
  """Returns a result that, like Poplar's, has a gradient only in training."""
  if is_training:
    return result
  error = ValueError(
    "To take a recurrent op's gradient, is_training must be set to True."
  )
  return _guards.without_gradient(result, error)


def popnn_group_norm_statistics(
  inputs: TensorLike,
  data_format: str,
  epsilon: float,
  num_groups: int,
  strided_channel_grouping: bool = True,
  name: str | None = None,
) -> _Statistics:
  """Returns the statistics of each group. They pass on no gradient."""
  inputs = _guards.check_input(inputs, "Group normalization")
  values = _channels_last(inputs, data_format)
  group = _channel_groups(values.shape[2], num_groups, strided_channel_grouping)
  # With the channels first and sorted by group, each group is one run.
  values = tf.transpose(tf.gather(values, tf.argsort(group), axis=2), [0, 2, 1])
  groups = tf.reshape(values, [inputs.shape[0] * num_groups, -1])
  mean, variance = tf.nn.moments(groups, axes=[1])
  inv_std_dev = tf.math.rsqrt(variance + epsilon)
  return _Statistics(
    tf.stop_gradient(tf.cast(mean, inputs.dtype)),
    tf.stop_gradient(tf.cast(inv_std_dev, inputs.dtype)),
  )


def popnn_group_norm_training(
  inputs: TensorLike,
  gamma: TensorLike,
  beta: TensorLike,
  data_format: str,
  epsilon: float,
  num_groups: int,
  strided_channel_grouping: bool = True,
  name: str | None = None,
) -> _NormOutputs:
  """Normalizes each group by its own statistics, and returns those too."""
  inputs = _guards.check_input(inputs, "Group normalization")
  output = normalization.group_norm(
    inputs,
    tf.convert_to_tensor(gamma, inputs.dtype),
    tf.convert_to_tensor(beta, inputs.dtype),
    num_groups,
    data_format == "NCHW",
    strided_channel_grouping,
    epsilon,
  )
  mean, inv_std_dev = popnn_group_norm_statistics(
    inputs, data_format, epsilon, num_groups, strided_channel_grouping
  )
  return _NormOutputs(output, mean, inv_std_dev)


def popnn_group_norm_inference(
  inputs: TensorLike,
  gamma: TensorLike,
  beta: TensorLike,
  mean: TensorLike,
  inv_std_dev: TensorLike,
  data_format: str,
  epsilon: float,
  num_groups: int,
  strided_channel_grouping: bool = True,
  name: str | None = None,
) -> tf.Tensor:
  """Normalizes each group by the statistics given. It has no gradient."""
  inputs = _guards.check_input(inputs, "Group normalization")
  values = _channels_last(inputs, data_format)
  group = _channel_groups(values.shape[2], num_groups, strided_channel_grouping)

  def per_channel(statistic: TensorLike) -> tf.Tensor:
    per_group = tf.reshape(tf.cast(statistic, tf.float32), [-1, 1, num_groups])
    return tf.gather(per_group, group, axis=2)

  normalized = (values - per_channel(mean)) * per_channel(inv_std_dev)
  output = tf.cast(normalized, inputs.dtype) * gamma + beta
  if data_format == "NCHW":
    output = tf.transpose(output, [0, 2, 1])
  output = tf.reshape(output, inputs.shape)
  return _guards.without_gradient(output, "PopnnGroupNormInference")


def _channel_groups(channels: int, groups: int, strided: bool) -> tf.Tensor:
  """Returns the index of each channel's group."""
  channel = tf.range(channels)
  return channel % groups if strided else channel // (channels // groups)


def _channels_last(inputs: tf.Tensor, data_format: str) -> tf.Tensor:
  """Returns the inputs as `[B, positions, channels]`, in float32."""
  batch = inputs.shape[0]
  inputs = tf.cast(inputs, tf.float32)
  if data_format == "NCHW":
    channels_first = tf.reshape(inputs, [batch, inputs.shape[1], -1])
    return tf.transpose(channels_first, [0, 2, 1])
  return tf.reshape(inputs, [batch, -1, inputs.shape[-1]])
