"""Standardizes groups of channels, for B samples of P positions and C channels.

Normalization is bound by memory. So each sum goes over the positions first,
which keeps to the layout, and only then over a group's channels.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors

# Reduces a tensor along an axis, which it keeps with a size of 1.
_Reduction = Callable[[tf.Tensor, int], tf.Tensor]


@dataclasses.dataclass(frozen=True)
class GroupNorm:
  """A group norm's settings, and its arithmetic.

  Its `inputs` are x, gamma and beta. x is `[B, P, C]`, or `[B, C, P]` if the
  channels come first, and the other two broadcast to it. `positions` is P.
  """

  groups: int
  channels_first: bool
  strided: bool
  epsilon: float

  @property
  def _position_axis(self) -> int:
    return 2 if self.channels_first else 1

  @property
  def _channel_axis(self) -> int:
    return 1 if self.channels_first else 2

  def unmasked(
    self, inputs: Sequence[tf.Tensor], positions: tf.Tensor
  ) -> tf.Tensor:
    """Returns x standardized within each group, scaled and shifted."""

    def mean(values: tf.Tensor) -> tf.Tensor:
      if self.groups == 1:  # One operation is the quickest to trace.
        return tf.reduce_mean(values, [1, 2], keepdims=True)
      return self._group_mean(values, positions)

    x, gamma, beta = inputs
    centred = tensors.widen(x)
    centred -= self._first_of_group(centred)
    centred -= mean(centred)
    variance = mean(tf.square(centred))
    standardized = centred * tf.math.rsqrt(variance + self.epsilon)
    return tf.cast(standardized * gamma + beta, x.dtype)

  def masked(self, inputs: Sequence[tf.Tensor], mask: tf.Tensor) -> tf.Tensor:
    """Does as `unmasked`, over only those elements where `mask` is true."""
    x, gamma, beta = inputs
    wide = tensors.widen(x)

    def group_sum(values: tf.Tensor) -> tf.Tensor:
      return self._reduce_groups(_sum, self._sum_over_positions(values))

    members = group_sum(tf.cast(mask, wide.dtype))
    count = tf.maximum(members, 1)
    centred = tensors.zero_where_masked(wide, mask)
    for _ in range(2):  # The second pass removes the rounding of the first.
      centred -= group_sum(centred) / count
      centred = tensors.zero_where_masked(centred, mask)
    variance = group_sum(tf.square(centred)) / count
    # A group that is all padding has no variance, and epsilon may be zero.
    variance += tf.cast(tf.equal(members, 0), wide.dtype)
    standardized = centred * tf.math.rsqrt(variance + self.epsilon)
    return tf.cast(standardized * gamma + beta, x.dtype)

  def _sum_over_positions(self, values: tf.Tensor) -> tf.Tensor:
    """Returns each channel's sum, in a tensor that has one position."""
    if values.shape.as_list()[self._position_axis] == 1:
      return values
    return _sum(values, self._position_axis)

  def _group_mean(self, values: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """Returns the mean of each channel's group, over all positions."""
    sums = self._sum_over_positions(values)
    return self._reduce_groups(_mean, sums) / tf.cast(positions, sums.dtype)

  def _first_of_group(self, x: tf.Tensor) -> tf.Tensor:
    """Returns the first element of each channel's group, with no gradient.

    Measuring from one of its elements makes a constant group exactly zero.
    """
    first_position = _first(x, self._position_axis)
    may_have_no_positions = x.shape.as_list()[self._position_axis] in (None, 0)
    if may_have_no_positions:
      first_position = tf.reduce_sum(
        first_position, self._position_axis, keepdims=True
      )
    return tf.stop_gradient(self._reduce_groups(_first, first_position))

  def _reduce_groups(self, reduce: _Reduction, values: tf.Tensor) -> tf.Tensor:
    """Reduces the channels of one position, and gives each its group's."""
    if self.groups == 1:
      return reduce(values, self._channel_axis)
    shape = tensors.shape_of(values)
    members = math.prod(shape[1:]) // self.groups
    if self.strided:
      grouped_shape, member_axis = [shape[0], members, self.groups], 1
    else:
      grouped_shape, member_axis = [shape[0], self.groups, members], 2
    reduced = reduce(tf.reshape(values, grouped_shape), member_axis)
    return tf.reshape(tf.broadcast_to(reduced, grouped_shape), shape)


def _first(values: tf.Tensor, axis: int) -> tf.Tensor:
  return values[:, :1] if axis == 1 else values[:, :, :1]


def _sum(values: tf.Tensor, axis: int) -> tf.Tensor:
  return tf.reduce_sum(values, axis, keepdims=True)


def _mean(values: tf.Tensor, axis: int) -> tf.Tensor:
  size = tensors.shape_of(values)[axis]
  return _sum(values, axis) / tf.cast(size, values.dtype)
