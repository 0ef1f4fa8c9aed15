"""Normalization in stock TensorFlow."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors


def _standardize(
  values: tf.Tensor, axes: list[int], epsilon: float
) -> tf.Tensor:
  # Measuring from one member makes a constant group exactly zero, however
  # large its value. The result does not depend on the origin.
  member = tuple(
    slice(1) if axis in axes else slice(None)
    for axis in range(values.shape.rank)
  )
  values -= tf.stop_gradient(values[member])
  values -= tf.reduce_mean(values, axes, keepdims=True)
  variance = tf.reduce_mean(tf.square(values), axes, keepdims=True)
  return values * tf.math.rsqrt(variance + epsilon)


def group_norm(
  inputs: tf.Tensor,
  gamma: tf.Tensor,
  beta: tf.Tensor,
  groups: int,
  channels_first: bool,
  strided: bool,
  epsilon: float,
) -> tf.Tensor:
  shape = tensors.shape_of(inputs)
  if channels_first:
    batch, channels, *spatial = shape
  else:
    batch, *spatial, channels = shape
  positions = 1
  for size in spatial:
    positions *= size

  # Split the channels into an axis of groups and an axis of members.
  members = channels // groups
  split = [members, groups] if strided else [groups, members]
  member_axis = 0 if strided else 1
  if channels_first:
    view, axes = [batch, *split, positions], [1 + member_axis, 3]
    weight_view = [*split, 1]
  else:
    view, axes = [batch, positions, *split], [1, 2 + member_axis]
    weight_view = split

  values = _standardize(tf.reshape(tensors.widen(inputs), view), axes, epsilon)
  gamma, beta = (
    tf.reshape(tf.cast(weight, values.dtype), weight_view)
    for weight in (gamma, beta)
  )
  return tf.reshape(tf.cast(values * gamma + beta, inputs.dtype), shape)
