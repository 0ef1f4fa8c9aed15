"""Group and layer normalization, whose loops are in cc/normalization.h."""

from __future__ import annotations

import dataclasses
import math

import tensorflow as tf

from ipu_tensorflow_addons.backends.native import library, operations
from ipu_tensorflow_addons.backends.native.operations import Tensors
from ipu_tensorflow_addons.backends.portable import normalization, tensors


@dataclasses.dataclass(frozen=True)
class _GroupNorm(operations.Kernel):
  """Its inputs are x `[B, P, C]`, gamma, beta and a mask `[B, P]`."""

  NAME, INPUTS, DIFFERENTIABLE = "group_norm", 4, 3

  groups: float
  strided: float
  epsilon: float

  def plain(self, inputs: Tensors) -> Tensors:
    x, gamma, beta, mask = inputs
    return [
      normalization.group_norm(
        x,
        gamma,
        beta,
        int(self.groups),
        False,
        bool(self.strided),
        self.epsilon,
        operations.given_mask(mask),
      )
    ]

  def output_shapes(self, inputs: Tensors) -> list[tf.TensorShape]:
    return [inputs[0].shape]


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
  rank = inputs.shape.rank
  is_transposed = channels_first and rank > 2
  masks_channels = mask is not None and mask.shape.rank > (
    1 if channels_first else rank - 1
  )
  if masks_channels or not library.serves(tensors.wide_dtype(inputs.dtype)):
    return normalization.group_norm(
      inputs, gamma, beta, groups, channels_first, strided, epsilon, mask
    )
  x = tf.transpose(inputs, [0, *range(2, rank), 1]) if is_transposed else inputs
  batch, *spatial, channels = shape = tensors.shape_of(x)
  positions = math.prod(spatial)
  if mask is None:
    mask = operations.absent()
  else:
    mask = tensors.expand_to_rank_of(tf.cast(mask, tf.float32), x)
    mask = tf.reshape(
      tf.broadcast_to(mask, [batch, *spatial, 1]), [batch, positions]
    )
  (y,) = operations.run(
    _GroupNorm(groups, strided, epsilon),
    tf.reshape(tensors.widen(x), [batch, positions, channels]),
    *(tf.reshape(tf.cast(w, tf.float32), [channels]) for w in (gamma, beta)),
    mask,
  )
  y = tf.cast(tf.reshape(y, shape), inputs.dtype)
  return (
    tf.transpose(y, [0, rank - 1, *range(1, rank - 1)]) if is_transposed else y
  )
