"""Normalization in stock TensorFlow.

It is bound by memory. So each sum goes over the positions first, which keeps to
the layout, and only then over a group's channels.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import (
  compilation,
  gradients,
  tensors,
)

_LEAST_COMPILED_SIZE = 2**15


def _standard(
  x: tf.Tensor, centre: tf.Tensor, scale: tf.Tensor, shift: tf.Tensor
) -> tf.Tensor:
  return (x - centre) * scale - shift


def _sum(values: tf.Tensor, axis: int) -> tf.Tensor:
  total = tf.reduce_sum(values, axis, keepdims=True)
  # This changes nothing, but gives the sum several users. XLA would fuse it
  # with a sole one, and then write out its terms whole.
  return compilation.shortcut(total > 0, tf.abs(total), total)


def _average(values: tf.Tensor, axis: int) -> tf.Tensor:
  size = tensors.shape_of(values)[axis]
  return _sum(values, axis) / tf.cast(size, values.dtype)


@dataclasses.dataclass(frozen=True)
class _GroupNorm:
  """Takes `[B, P, C]` or `[B, C, P]`, and a gamma and beta that broadcast.

  Its constant is the number of positions, P.
  """

  groups: int
  channels_first: bool
  strided: bool
  epsilon: float

  @property
  def _position_axis(self) -> int:
    return 2 if self.channels_first else 1

  def _over_positions(self, values: tf.Tensor) -> tf.Tensor:
    if values.shape.as_list()[self._position_axis] == 1:
      return values
    return _sum(values, self._position_axis)

  def _by_group(self, reduce: Any, values: tf.Tensor) -> tf.Tensor:
    """Reduces the channels of one position, and gives each its group's."""
    if self.groups == 1:
      return reduce(values, 3 - self._position_axis)
    shape = tensors.shape_of(values)
    members = math.prod(shape[1:]) // self.groups
    split = [members, self.groups] if self.strided else [self.groups, members]
    view = [shape[0], *split]
    reduced = reduce(tf.reshape(values, view), 1 if self.strided else 2)
    return tf.reshape(tf.broadcast_to(reduced, view), shape)

  def _mean(self, sums: tf.Tensor, positions: Any) -> tf.Tensor:
    count = tf.cast(positions, sums.dtype)
    return self._by_group(_average, sums) / count

  def _origin(self, x: tf.Tensor) -> tf.Tensor:
    """Measuring from one member makes a constant group exactly zero."""
    first = x[:, :, :1] if self.channels_first else x[:, :1]
    if x.shape.as_list()[self._position_axis] in (
      None,
      0,
    ):  # There may be none.
      first = tf.reduce_sum(first, self._position_axis, keepdims=True)

    def first_member(values: tf.Tensor, axis: int) -> tf.Tensor:
      return values[:, :1] if axis == 1 else values[:, :, :1]

    return tf.stop_gradient(self._by_group(first_member, first))

  def _mean_of(self, values: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    return self._mean(self._over_positions(values), positions)

  def forward(self, inputs: Sequence[tf.Tensor], positions: tf.Tensor) -> Any:
    x, gamma, beta = inputs
    wide = tensors.widen(x)
    origin = self._origin(wide)
    # The mean is `centre + rest`, which one float could not hold exactly.
    offset = self._mean_of(wide - origin, positions)
    centre = origin + offset
    rest = offset - (centre - origin)
    variance = self._mean_of(tf.square(wide - centre), positions) - rest * rest
    scale = tf.math.rsqrt(tf.maximum(variance, 0) + self.epsilon)
    # XLA would write out `wide - centre` whole if it saw that twice.
    kept = (centre + 0 * scale, scale, rest * scale)
    return tf.cast(_standard(wide, *kept) * gamma + beta, x.dtype), kept

  def plain(self, inputs: Sequence[tf.Tensor], positions: tf.Tensor) -> Any:
    def mean(values: tf.Tensor) -> tf.Tensor:
      if self.groups == 1:  # One operation is the quickest to trace.
        return tf.reduce_mean(values, [1, 2], keepdims=True)
      return self._mean_of(values, positions)

    x, gamma, beta = inputs
    centred = tensors.widen(x)
    centred -= self._origin(centred)
    centred -= mean(centred)
    variance = mean(tf.square(centred))
    standard = centred * tf.math.rsqrt(variance + self.epsilon)
    return tf.cast(standard * gamma + beta, x.dtype)

  def masked(self, inputs: Sequence[tf.Tensor], mask: tf.Tensor) -> tf.Tensor:
    """Like `plain`, but over only those elements where `mask` is true."""
    x, gamma, beta = inputs
    wide = tensors.widen(x)

    def total(values: tf.Tensor) -> tf.Tensor:
      return self._by_group(_sum, self._over_positions(values))

    members = total(tf.cast(mask, wide.dtype))
    count = tf.maximum(members, 1)
    centred = tensors.zero_where_masked(wide, mask)
    for _ in range(2):  # The second pass removes the rounding of the first.
      centred -= total(centred) / count
      centred = tensors.zero_where_masked(centred, mask)
    variance = total(tf.square(centred)) / count
    # A group that is all padding has no variance, and epsilon may be zero.
    variance += tf.cast(tf.equal(members, 0), wide.dtype)
    standard = centred * tf.math.rsqrt(variance + self.epsilon)
    return tf.cast(standard * gamma + beta, x.dtype)

  def backward(
    self,
    inputs: Sequence[tf.Tensor],
    positions: tf.Tensor,
    kept: Sequence[tf.Tensor],
    dy: tf.Tensor,
  ) -> Any:
    (x, gamma, _), (_, scale, _) = inputs, kept
    standard = _standard(tensors.widen(x), *kept)
    dy = tensors.widen(dy)
    d_beta, d_gamma = map(self._over_positions, (dy, dy * standard))

    def scaled_mean(sums: tf.Tensor) -> tf.Tensor:
      if self.groups > 1 or self.channels_first:
        return self._mean(sums * gamma, positions)
      # As a product, a layer norm's takes one pass.
      total = tf.tensordot(sums, gamma[0], 1)[..., None]
      return total / tf.cast(positions, total.dtype) / gamma.shape[1]

    dx = dy * gamma - scaled_mean(d_beta) - scaled_mean(d_gamma) * standard
    return (
      tf.cast(scale * dx, x.dtype),
      tf.reduce_sum(d_gamma, 0),
      tf.reduce_sum(d_beta, 0),
    )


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
  shape = tensors.shape_of(inputs)
  if channels_first:
    batch, channels, *spatial = shape
  else:
    batch, *spatial, channels = shape
  positions = math.prod(spatial)
  sample = [channels, positions] if channels_first else [positions, channels]
  x = tf.reshape(inputs, [batch, *sample])
  weights = [
    tf.reshape(
      tf.cast(weight, tensors.wide_dtype(x.dtype)),
      [channels, 1] if channels_first else [1, channels],
    )
    for weight in (gamma, beta)
  ]
  kernel = _GroupNorm(groups, channels_first, strided, epsilon)
  count = tf.convert_to_tensor(positions)
  if mask is not None:
    y = kernel.masked((x, *weights), tf.reshape(mask, [batch, *sample]))
  elif compilation.is_worthwhile(inputs.shape, _LEAST_COMPILED_SIZE):
    y = gradients.compiled(kernel, (x, *weights), count)
  else:
    y = kernel.plain((x, *weights), count)
  return tf.reshape(y, shape)
