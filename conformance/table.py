"""A row for each public class. Every test in this directory walks the table."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from conformance import users_optimizer
from conformance.case import LayerCase, OptimizerCase
from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.testing import device
from ipu_tensorflow_addons.testing.arrays import normal
from ipu_tensorflow_addons.testing.reference import (
  attention,
  ctc,
  f8,
  normalization,
  recurrent,
)
from ipu_tensorflow_addons.testing.reference import optimizers as rules
from ipu_tensorflow_addons.v1 import layers as v1

_Weights = Sequence[np.ndarray]


def _ints(*values: Any) -> np.ndarray:
  return np.array(values, np.int32)


def _past(width: int, *lengths: int) -> np.ndarray:
  """Returns a row for each length, which is true beyond it."""
  return np.arange(width) >= np.array(lengths)[:, None]


# 5 steps of 3 sequences, with 4 features or classes, and 2 units.
_STEPS = normal(5, 3, 4)
_LENGTHS = _ints(5, 0, 3)
_PAST_LENGTHS = _past(5, *_LENGTHS).T
_H, _C = normal(3, 2, seed=1), normal(3, 2, seed=2)

_F143_SCALE_MINUS_2, _F152_SCALE_3 = 0xBE, 0x03
# float16 holds these, so that they are rounded only once.
_HALVES = normal(3, 2, 4).astype(np.float16).astype(np.float32)

_DROPOUT: dict[str, Any] = {
  "rate": 0.25,
  "noise_shape": [5, 1, None],
  "seed": [3, 4],
  "ref": False,
}


@functools.lru_cache(maxsize=None)
def _dropout_mask() -> np.ndarray:
  """Returns the elements that the Dropout row keeps, by running the layer.

  No reference can give a device's random bits. dropout_test.py tests those.
  """
  ones = np.ones_like(_STEPS)
  return device.run(layers.Dropout(**_DROPOUT), ones, training=True)[:, :1] != 0


def _backwards_lstm(
  w: _Weights, x: np.ndarray, h: np.ndarray, c: np.ndarray
) -> Nest:
  steps = x.swapaxes(0, 1)[::-1]
  y, h, c = recurrent.lstm(steps, w, (h, c), activations=("softmax", "sigmoid"))
  return y.swapaxes(0, 1), h, c


def _keras_layout(kernel: np.ndarray, biases: np.ndarray) -> list[np.ndarray]:
  """Returns a v1 layer's weights as Keras's two kernels and its bias."""
  rows = (
    biases.swapaxes(0, 1).reshape(2, -1) if biases.ndim == 3 else biases.ravel()
  )
  return [kernel[:4], kernel[4:], rows]


def _v1_lstm(
  w: _Weights,
  x: np.ndarray,
  c: np.ndarray,
  h: np.ndarray,
  lengths: np.ndarray | None = None,
) -> Nest:
  y, h, c = recurrent.lstm(
    x, _keras_layout(*w), (h, c), lengths, ("tanh", "relu")
  )
  return y, c, h


def _v1_augru(
  w: _Weights,
  x: np.ndarray,
  lengths: np.ndarray,
  scores: np.ndarray,
  h: np.ndarray,
) -> Nest:
  kernel, gate_biases, candidate_bias, _unused = w
  stack = np.concatenate([gate_biases, candidate_bias])
  weights = _keras_layout(kernel, np.stack([stack, stack], axis=1))
  return recurrent.gru(x, weights, h, lengths, attention=scores)


def _encoder_block(
  w: _Weights, states: np.ndarray, mask: np.ndarray
) -> np.ndarray:
  outputs = np.zeros(states.shape)
  for row in np.flatnonzero(mask.any(1)):
    real = states[row, mask[row]]
    outputs[row, mask[row]] = attention.encoder_block(real, w, heads=2)
  return outputs


def _through_f8(layer: Layer, x: tf.Tensor) -> tf.Tensor:
  return layer(layers.ConvertToF8()(x, _F152_SCALE_3))


def _rounded_to_f8(x: np.ndarray) -> np.ndarray:
  return f8.table(_F152_SCALE_3)[f8.encode(x, _F152_SCALE_3)]


_SEARCH = {
  "blank_index": 1,
  "beam_width": 150,
  "top_paths": 3,
  "from_logits": True,
}

LAYERS = [
  LayerCase(
    layers.PopnnLSTM,
    {
      "units": 2,
      "activation": "softmax",
      "unit_forget_bias": False,
      "kernel_initializer": tf.keras.initializers.HeNormal(seed=1),
      "recurrent_regularizer": tf.keras.regularizers.L1(0.25),
      "return_sequences": True,
      "return_state": True,
      "go_backwards": True,
      "partials_dtype": tf.float16,
      "options": {"availableMemoryProportion": 0.5},
      "options_bwd": {"rnnStepsPerWU": 1},
    },
    [_STEPS.swapaxes(0, 1), _H, _C],
    _backwards_lstm,
    lambda layer, x, h, c: layer(x, initial_state=[h, c]),
  ),
  LayerCase(
    layers.PopnnGRU,
    {
      "units": 2,
      "activation": "relu",
      "recurrent_activation": "hard_sigmoid",
      "reset_after": False,
      "time_major": True,
      "dropout": 0.5,
      "dropout_seed": [1, 2],
      "seed": 7,
    },
    [_STEPS],
    lambda w, x: recurrent.gru(x, w, 0 * _H, None, ("relu", "hard_sigmoid"))[1],
  ),
  LayerCase(
    layers.GroupNormalization,
    {
      "groups": 3,
      "channels_axis": 1,
      "strided_channel_grouping": False,
      "epsilon": 0.1,
    },
    [normal(2, 6, 5)],
    lambda w, x: normalization.group_norm(x, w[0], w[1], 3, 1, False, 0.1),
  ),
  LayerCase(
    layers.InstanceNormalization,
    {"center": False, "epsilon": 0.1, "gamma_initializer": "he_normal"},
    [normal(2, 3, 2, 4)],
    lambda w, x: normalization.group_norm(x, w[0], 0, 4, epsilon=0.1),
  ),
  LayerCase(
    layers.LayerNormalization,
    {"axis": [3, 1], "epsilon": 0.1, "beta_constraint": "non_neg"},
    [normal(2, 3, 2, 4)],
    lambda w, x: normalization.layer_norm(x, w[0], w[1], [3, 1], 0.1),
  ),
  LayerCase(
    layers.Dropout,
    _DROPOUT,
    [_STEPS],
    lambda _, x: x * _dropout_mask() / 0.75,
    training=True,
  ),
  LayerCase(
    layers.Embedding,
    {
      "input_dim": 6,
      "output_dim": 3,
      "serialization_factor": 2,
      "mask_zero": True,
    },
    [_ints([5, 1, 5], [0, 2, 5])],
    lambda w, ids: w[0][ids],
  ),
  LayerCase(
    layers.SerialDense,
    {
      "units": 3,
      "serialization_factor": 2,
      "serialization_dimension": "input_rows_kernel_columns",
      "activation": tf.keras.activations.tanh,
      "kernel_constraint": tf.keras.constraints.MaxNorm(3),
    },
    [_STEPS],
    lambda w, x: np.tanh(x @ w[0] + w[1]),
  ),
  LayerCase(
    layers.ConvertToF8,
    {},
    [_HALVES],
    lambda _, x: [
      f8.encode(x, _F143_SCALE_MINUS_2),
      np.uint8(_F143_SCALE_MINUS_2),
    ],
    lambda layer, x: layer(x, _F143_SCALE_MINUS_2),
    differentiable=False,
  ),
  LayerCase(
    layers.ConvertFromF8,
    {"dtype": tf.float32},
    [_HALVES],
    lambda _, x: _rounded_to_f8(x),
    _through_f8,
    differentiable=False,
  ),
  LayerCase(
    layers.Dense,
    {"units": 3, "kernel_format": 1, "kernel_scale": -3, "activation": "relu"},
    [_HALVES],
    lambda w, x: np.maximum(_rounded_to_f8(x) @ f8.table(0x3D)[w[0]] + w[2], 0),
    _through_f8,
    differentiable=False,
    tolerance=4e-3,  # Its result is always float16.
  ),
  LayerCase(
    layers.CTCLoss,
    {"blank_index": 2, "from_logits": True},
    [
      _ints([3, 3, 0], [-1, -1, -1], [1, 0, 9]),
      _STEPS,
      _ints(3, 0, 2),
      _LENGTHS,
    ],
    lambda _, labels, x, sizes, lengths: ctc.mean_loss(
      labels, x, sizes, lengths, 2
    ),
    padding={0: _past(3, 3, 0, 2), 1: _PAST_LENGTHS},
  ),
  LayerCase(
    layers.CTCInferenceLayer,
    _SEARCH,
    [_STEPS, _ints(5, 2, 3)],
    lambda _, x, lengths: ctc.best_labellings(x, lengths, 1, 3),
    padding={0: _past(5, 5, 2, 3).T},
    differentiable=False,
  ),
  LayerCase(
    layers.CTCPredictionsLayer,
    _SEARCH,
    [_STEPS, _LENGTHS],
    lambda _, x, lengths: ctc.best_labellings(x, lengths, 1, 1)[2][:, 0],
    padding={0: _PAST_LENGTHS},
    differentiable=False,
  ),
  LayerCase(
    layers.EffectiveTransformer,
    {
      "output_layer_size": 4,
      "max_batch_size": 2,
      "use_scale": True,
      "num_attention_heads": 2,
      "attention_head_size": 3,
      "sequences_per_iter": 2,
      "qkv_activation": "tanh",
    },
    [
      normal(3, 4),
      _ints([4], [1], [0]),
      normal(3, 5, seed=1),
      _ints([2], [5], [3]),
      _H > 0,
    ],
    lambda w, *inputs: attention.effective_transformer(inputs, w, 2, np.tanh),
    lambda layer, *inputs: layer(list(inputs)),
    padding={0: _past(4, 4, 1, 0), 2: _past(5, 2, 5, 3)},
  ),
  LayerCase(
    layers.EffectiveTransformer,
    {
      "output_layer_size": 4,
      "max_batch_size": 2,
      "num_attention_heads": 2,
      "attention_head_size": 3,
      "feed_forward_size": 5,
    },
    [_STEPS.swapaxes(0, 1), ~_PAST_LENGTHS.T],
    _encoder_block,
    lambda layer, states, mask: layer(states, mask=mask),
    padding={0: _PAST_LENGTHS.T},
    variant="_block",
  ),
  LayerCase(
    layers.RecomputationCheckpoint,
    {},
    [_H, _LENGTHS],
    lambda _, *inputs: inputs,
    lambda layer, *inputs: layer(list(inputs)),
  ),
  LayerCase(
    layers.AssumeEqualAcrossReplicas,
    {"inplace": True},
    [_H, _LENGTHS],
    lambda _, *inputs: inputs,
    lambda layer, x, n: layer({"floats": x, "integers": n}),
  ),
  LayerCase(
    v1.PopnnLSTM,
    {"num_units": 2, "recurrent_activation": "relu"},
    [_STEPS, _C, _H],
    _v1_lstm,
    lambda layer, x, c, h: layer(x, v1.LSTMStateTuple(c, h)),
  ),
  LayerCase(
    v1.PopnnDynamicLSTM,
    {"num_units": 2, "recurrent_activation": tf.nn.relu},
    [_STEPS, _C, _H, _LENGTHS],
    _v1_lstm,
    lambda layer, x, c, h, lengths: layer(x, lengths, v1.LSTMStateTuple(c, h)),
    padding={0: _PAST_LENGTHS},
  ),
  LayerCase(
    v1.PopnnGRU,
    {"num_units": 2, "return_state": False},
    [_STEPS, _H],
    lambda w, x, h: recurrent.gru(x, _keras_layout(*w), h)[0],
  ),
  LayerCase(
    v1.PopnnDynamicGRU,
    {"num_units": 2, "reset_after": True},
    [_STEPS.swapaxes(0, 1), _LENGTHS, _H],
    lambda w, x, n, h: recurrent.gru(x.swapaxes(0, 1), _keras_layout(*w), h, n),
    lambda layer, *inputs: layer(*inputs, time_major=False),
    padding={0: _PAST_LENGTHS.T},
  ),
  LayerCase(
    v1.PopnnAUGRU,
    {"num_units": 2, "reset_after": True},
    [_STEPS, _LENGTHS, np.abs(normal(5, 3, seed=3)) / 3, _H],
    _v1_augru,
    padding={0: _PAST_LENGTHS, 2: _PAST_LENGTHS},
  ),
]

KERAS_LAYERS = [case for case in LAYERS if not case.is_v1]

OPTIMIZERS = [
  OptimizerCase(
    optimizers.AdamIpuOptimizer,
    {
      "learning_rate": tf.keras.optimizers.schedules.ExponentialDecay(
        0.1, 1, 0.5
      ),
      "beta_1": 0.8,
      "beta_2": 0.5,
      "epsilon": 0.1,
      "amsgrad": True,
      "m_dtype": tf.float32,
      "clipvalue": 1.0,
      "outline_apply_gradients": True,
      "outline_apply_gradients_kwargs": {"unique_sharding": True},
    },
    lambda w, g: rules.adam(
      w,
      list(np.clip(g, -1, 1)),
      lambda t: 0.1 / 2**t,
      (0.8, 0.5),
      0.1,
      amsgrad=True,
    ),
  ),
  OptimizerCase(
    optimizers.LAMBIpuOptimizer,
    {
      "learning_rate": 0.1,
      "beta_1": 0.8,
      "beta_2": 0.5,
      "weight_decay_rate": 0.3,
      "exclude_from_weight_decay": ["norm/.*a$"],
      "exclude_from_layer_adaptation": ["bias"],
      "debiasing": False,
      "v_dtype": "float32",
      "weight_norm_clip": 1.5,
      "decay": 0.5,
    },
    lambda w, g: rules.lamb(
      w,
      g,
      lambda t: 0.1 / (1 + t / 2),
      (0.8, 0.5),
      1e-6,
      0.3,
      1.5,
      debiasing=False,
    ),
  ),
  OptimizerCase(
    optimizers.SGDIpuOptimizer,
    {
      "learning_rate": 0.1,
      "momentum": 0.7,
      "nesterov": True,
      "momentum_accum_dtype": tf.float32,
    },
    lambda w, g: rules.sgd(w, g, lambda _: 0.1, 0.7, nesterov=True),
  ),
  # The row of IpuOptimizerBase, which only a subclass can run.
  OptimizerCase(
    users_optimizer.HeavyBall,
    {"learning_rate": 0.1, "friction": 0.25},
    lambda w, g: rules.sgd(w, g, lambda _: 0.1, 0.75),
  ),
]
