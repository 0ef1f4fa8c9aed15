"""Normalization on Poplar."""

from __future__ import annotations

import tensorflow as tf


def group_norm(
  inputs: tf.Tensor,
  gamma: tf.Tensor,
  beta: tf.Tensor,
  groups: int,
  channels_first: bool,
  strided: bool,
  epsilon: float,
) -> tf.Tensor:
  """Applies Poplar's group norm, with the weights in the inputs' dtype."""
  from tensorflow.compiler.plugin.poplar.ops import gen_popnn_ops

  # The inference op gives the same values, but has no gradient.
  outputs, _, _ = gen_popnn_ops.popnn_group_norm_training(
    inputs=inputs,
    gamma=tf.cast(gamma, inputs.dtype),
    beta=tf.cast(beta, inputs.dtype),
    data_format="NCHW" if channels_first else "NHWC",
    epsilon=epsilon,
    num_groups=groups,
    strided_channel_grouping=strided,
  )
  return outputs
