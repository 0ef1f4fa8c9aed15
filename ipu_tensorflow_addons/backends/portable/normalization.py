"""Group normalization in stock TensorFlow."""

from __future__ import annotations

import math

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import channel_groups, tensors


def group_norm(
  inputs: tf.Tensor,
  gamma: tf.Tensor,
  beta: tf.Tensor,
  groups: int,
  channels_first: bool,
  strided: bool,
  epsilon: float,
  mask: tf.Tensor | None = None,
) -> tf.Tensor:
  """Computes `ops.normalization.group_norm`."""
  # All the axes but the batch and the channels become one axis of positions.
  shape = tensors.shape_of(inputs)
  if channels_first:
    batch, channels, *spatial = shape
    positions = math.prod(spatial)
    flat_shape, weight_shape = [batch, channels, positions], [channels, 1]
  else:
    batch, *spatial, channels = shape
    positions = math.prod(spatial)
    flat_shape, weight_shape = [batch, positions, channels], [1, channels]
  wide = tensors.wide_dtype(inputs.dtype)
  operands = (
    tf.reshape(inputs, flat_shape),
    tf.reshape(tf.cast(gamma, wide), weight_shape),
    tf.reshape(tf.cast(beta, wide), weight_shape),
  )
  positions = tf.convert_to_tensor(positions)

  norm = channel_groups.GroupNorm(groups, channels_first, strided, epsilon)
  if mask is not None:
    mask = tensors.broadcast_mask(mask, inputs)
    outputs = norm.masked(operands, tf.reshape(mask, flat_shape))
  else:
    outputs = norm.unmasked(operands, positions)
  return tf.reshape(outputs, shape)
