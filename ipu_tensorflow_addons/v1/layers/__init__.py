"""Recurrent layers in the style of TensorFlow 1, with variable scopes."""

from ipu_tensorflow_addons.v1.layers.rnn_ops import (
  LSTMStateTuple,
  PopnnAUGRU,
  PopnnDynamicGRU,
  PopnnDynamicLSTM,
  PopnnGRU,
  PopnnLSTM,
)

__all__ = [
  "LSTMStateTuple",
  "PopnnAUGRU",
  "PopnnDynamicGRU",
  "PopnnDynamicLSTM",
  "PopnnGRU",
  "PopnnLSTM",
]
