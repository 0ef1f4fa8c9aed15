"""Shares the statistics of batch normalization within groups of replicas."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.ipu_model.runtime import (
  collectives,
  placement,
  system,
)
from ipu_tensorflow_addons.ipu_model.runtime.collectives import BATCH_NORM_GROUP

_MOMENTS = (
  "keras.layers.BatchNormalization._moments"
  if KERAS_3
  else "keras.src.layers.normalization.batch_normalization:"
  "BatchNormalizationBase._moments"
)


def _may_be_distributed() -> bool:
  # A session's graph may be traced before the IPUs are configured.
  is_for_session = not tf.compat.v1.executing_eagerly_outside_functions()
  is_asked = (system.option(BATCH_NORM_GROUP) or 1) > 1
  return (is_for_session or is_asked) and placement.is_tracing_for_ipu()


def _pooled(
  mean: tf.Tensor, variance: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the moments of a group's batches, given those of a replica's."""
  pooled_mean = collectives.all_mean(mean, BATCH_NORM_GROUP)
  spread = variance + tf.square(mean - pooled_mean)
  return pooled_mean, collectives.all_mean(spread, BATCH_NORM_GROUP)


@patching.wraps(_MOMENTS)
def share_the_moments_of_layers(
  moments: patching.Function, *args: Any, **kwargs: Any
) -> tuple[tf.Tensor, tf.Tensor]:
  """Distributed batch normalization takes its moments over several replicas."""
  own = moments(*args, **kwargs)
  return _pooled(*own) if _may_be_distributed() else own


@patching.wraps("tf_internals.gen_nn_ops.fused_batch_norm_v3")
def share_fused_moments(
  fused: patching.Function,
  x: tf.Tensor,
  scale: tf.Tensor,
  offset: tf.Tensor,
  mean: TensorLike,
  variance: TensorLike,
  **options: Any,
) -> tuple[tf.Tensor | None, ...]:
  """The fused kernel cannot take its moments over several replicas."""
  if not (options.get("is_training", True) and _may_be_distributed()):
    return fused(x, scale, offset, mean, variance, **options)
  wide, rank = tf.cast(x, tf.float32), x.shape.rank
  is_first = options.get("data_format", "NHWC").startswith("NC")
  axes = [axis for axis in range(rank) if axis != (1 if is_first else rank - 1)]
  moments = _pooled(*tf.nn.moments(wide, axes, keepdims=True))
  offset, scale = (
    tf.reshape(tf.cast(value, tf.float32), tf.shape(moments[0]))
    for value in (offset, scale)
  )
  epsilon = options.get("epsilon", 1e-4)
  y = tf.nn.batch_normalization(wide, *moments, offset, scale, epsilon)

  own_count = tf.cast(tf.size(wide) // tf.size(moments[0]), tf.float32)
  count = collectives.all_sum(own_count, BATCH_NORM_GROUP)
  new_mean, new_variance = (tf.reshape(moment, [-1]) for moment in moments)
  new_variance *= count / tf.maximum(count - 1, 1)  # Bessel's correction.
  share = options.get("exponential_avg_factor")
  if share not in (None, 1.0):
    new_mean = share * new_mean + (1 - share) * mean
    new_variance = share * new_variance + (1 - share) * variance
  return tf.cast(y, x.dtype), new_mean, new_variance, None, None, None
