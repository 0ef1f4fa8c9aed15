"""`channel_groups.GroupNorm` for XLA, in as few passes over x as it can.

Only each group's statistics are kept for the gradient, which standardizes x
again from them.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import channel_groups, tensors
from ipu_tensorflow_addons.backends.portable.speed import (
  compilation,
  custom_gradients,
)

_MIN_COMPILED_SIZE = 2**15


def is_worthwhile(shape: tf.TensorShape) -> bool:
  """Returns whether to use `normalize` for inputs of this shape."""
  return compilation.is_worthwhile(shape, _MIN_COMPILED_SIZE)


def normalize(
  norm: channel_groups.GroupNorm,
  inputs: Sequence[tf.Tensor],
  positions: tf.Tensor,
) -> tf.Tensor:
  """Returns what `norm.plain` does, compiled."""
  return custom_gradients.call(_Kernel(norm), inputs, positions)


class _Statistics(NamedTuple):
  """What standardizes each group. These are the kernel's residuals."""

  centre: tf.Tensor
  scale: tf.Tensor
  shift: tf.Tensor

  def standardize(self, x: tf.Tensor) -> tf.Tensor:
    return (x - self.centre) * self.scale - self.shift


@dataclasses.dataclass(frozen=True)
class _Kernel:
  norm: channel_groups.GroupNorm

  def plain(
    self, inputs: Sequence[tf.Tensor], positions: tf.Tensor
  ) -> tf.Tensor:
    return self.norm.plain(inputs, positions)

  def forward(
    self, inputs: Sequence[tf.Tensor], positions: tf.Tensor
  ) -> tuple[tf.Tensor, _Statistics]:
    x, gamma, beta = inputs
    wide = tensors.widen(x)
    origin = self.norm.first_of_group(wide)
    # The mean is `centre + remainder`, which one float could not hold exactly.
    offset = self.norm.group_mean(wide - origin, positions)
    centre = origin + offset
    remainder = offset - (centre - origin)
    mean_square = self.norm.group_mean(tf.square(wide - centre), positions)
    variance = mean_square - remainder * remainder
    scale = tf.math.rsqrt(tf.maximum(variance, 0) + self.norm.epsilon)
    statistics = _Statistics(
      # XLA would write out `wide - centre` whole if it saw that twice.
      centre=centre + 0 * scale,
      scale=scale,
      shift=remainder * scale,
    )
    y = statistics.standardize(wide) * gamma + beta
    return tf.cast(y, x.dtype), statistics

  def backward(
    self,
    inputs: Sequence[tf.Tensor],
    positions: tf.Tensor,
    statistics: _Statistics,
    dy: tf.Tensor,
  ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    x, gamma, _ = inputs
    standardized = statistics.standardize(tensors.widen(x))
    dy = tensors.widen(dy)
    # These two are each sample's share, until they are summed at the end.
    d_beta = self.norm.sum_over_positions(dy)
    d_gamma = self.norm.sum_over_positions(dy * standardized)

    def mean_times_gamma(sums: tf.Tensor) -> tf.Tensor:
      if self.norm.groups > 1 or self.norm.channels_first:
        return self.norm.group_mean_of_sums(sums * gamma, positions)
      # As a matrix product, a layer norm's takes one pass.
      total = tf.tensordot(sums, gamma[0], 1)[..., None]
      return total / tf.cast(positions, total.dtype) / gamma.shape[1]

    dx = statistics.scale * (
      dy * gamma
      - mean_times_gamma(d_beta)
      - mean_times_gamma(d_gamma) * standardized
    )
    return (
      tf.cast(dx, x.dtype),
      tf.reduce_sum(d_gamma, 0),
      tf.reduce_sum(d_beta, 0),
    )
