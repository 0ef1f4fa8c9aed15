"""Group and layer normalization."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import normalization as poplar
from ipu_tensorflow_addons.backends.portable import normalization as portable
from ipu_tensorflow_addons.backends.portable import tensors


def group_norm(
  inputs: tf.Tensor,
  gamma: tf.Tensor | None,
  beta: tf.Tensor | None,
  groups: int,
  channels_first: bool = False,
  strided: bool = True,
  epsilon: float = 1e-3,
) -> tf.Tensor:
  """Standardizes each sample's groups of channels, then scales and shifts.

  Args:
    inputs: `[B, ..., C]`, or `[B, C, ...]` if `channels_first`.
    gamma: C scales in any shape, or None for ones.
    beta: C offsets in any shape, or None for zeros.
    groups: How many groups there are. It divides C.
    channels_first: Whether the channels are axis 1.
    strided: Whether channel c is in group `c % groups`. If not, each group is
      a run of neighbouring channels.
    epsilon: Added to the variance.
  """
  channels = inputs.shape[1 if channels_first else -1]
  gamma = (
    tf.ones([channels]) if gamma is None else tf.reshape(gamma, [channels])
  )
  beta = tf.zeros([channels]) if beta is None else tf.reshape(beta, [channels])
  kernel = poplar.group_norm if device.accepts(inputs) else portable.group_norm
  return kernel(inputs, gamma, beta, groups, channels_first, strided, epsilon)


def layer_norm(
  inputs: tf.Tensor,
  gamma: tf.Tensor | None,
  beta: tf.Tensor | None,
  axes: Sequence[int],
  epsilon: float = 1e-3,
) -> tf.Tensor:
  """Standardizes over `axes`, which are sorted and not negative."""
  others = [axis for axis in range(inputs.shape.rank) if axis not in axes]
  order = [*others, *axes]
  in_order = order == sorted(order)
  moved = inputs if in_order else tf.transpose(inputs, order)
  rows = tf.reshape(moved, [-1, math.prod(inputs.shape[axis] for axis in axes)])
  rows = group_norm(rows, gamma, beta, groups=1, epsilon=epsilon)
  moved = tf.reshape(rows, tensors.shape_of(moved))
  return moved if in_order else tf.transpose(moved, np.argsort(order).tolist())
