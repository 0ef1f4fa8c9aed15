"""Group and layer normalization."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.backends.native import normalization as native
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import normalization as poplar
from ipu_tensorflow_addons.backends.portable import tensors
from ipu_tensorflow_addons.ops import checks

# With less, a row of zeros or its gradient would be standardized to NaN.
_MIN_SAFE_EPSILON = 1e-20


def group_norm(
  inputs: tf.Tensor,
  gamma: tf.Tensor | None,
  beta: tf.Tensor | None,
  groups: int,
  channels_first: bool = False,
  strided: bool = True,
  epsilon: float = 1e-3,
  mask: tf.Tensor | None = None,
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
    mask: Of the inputs' leading axes. Where it is false, the inputs count for
      nothing, and the outputs are `beta`.
  """
  channels = inputs.shape.as_list()[1 if channels_first else -1]
  gamma = (
    tf.ones([channels]) if gamma is None else tf.reshape(gamma, [channels])
  )
  beta = tf.zeros([channels]) if beta is None else tf.reshape(beta, [channels])
  arguments = (inputs, gamma, beta, groups, channels_first, strided, epsilon)
  if device.accepts(inputs, lacks={"masks in a norm": mask is not None}):
    return poplar.group_norm(*arguments)
  if mask is not None:
    mask = checks.mask(mask, inputs)
  return native.group_norm(*arguments, mask)


def layer_norm(
  inputs: tf.Tensor,
  gamma: tf.Tensor | None,
  beta: tf.Tensor | None,
  axes: Sequence[int],
  epsilon: float = 1e-3,
  mask: tf.Tensor | None = None,
) -> tf.Tensor:
  """Standardizes over `axes`, which are sorted and not negative.

  It is a `group_norm` of one group, on a matrix whose columns are those axes.
  The other arguments are that function's.
  """
  others = [axis for axis in range(inputs.shape.rank) if axis not in axes]
  order = [*others, *axes]
  axes_are_last = order == sorted(order)
  sizes = tensors.shape_of(inputs)

  def as_rows(tensor: tf.Tensor) -> tf.Tensor:
    moved = tensor if axes_are_last else tf.transpose(tensor, order)
    return tf.reshape(moved, [-1, math.prod(sizes[axis] for axis in axes)])

  if mask is not None:
    mask = checks.mask(mask, inputs)
    if mask.shape.rank <= axes[0] and epsilon >= _MIN_SAFE_EPSILON:
      # Rows are masked whole, so the quicker kernels with no mask will do.
      inputs, mask = tensors.zero_where_masked(inputs, mask), None
    else:
      mask = as_rows(tensors.broadcast_mask(mask, inputs))
  rows = group_norm(as_rows(inputs), gamma, beta, 1, epsilon=epsilon, mask=mask)
  moved = tf.reshape(rows, [sizes[axis] for axis in order])
  if axes_are_last:
    return moved
  return tf.transpose(moved, np.argsort(order).tolist())
