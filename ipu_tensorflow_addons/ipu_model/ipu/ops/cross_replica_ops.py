"""`ipu.cross_replica_ops`: exchanges of values between replicas."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.runtime import lockstep, system


def cross_replica_sum(
  x: TensorLike, replica_group_size: int | None = None, name: str | None = None
) -> tf.Tensor:
  """Returns the sum of `x` over all replicas, or over this replica's group.

  A group is `replica_group_size` consecutive replicas.
  """
  x = tf.convert_to_tensor(x)
  ipus = system.ipus_in(system.tracing.device)
  if replica_group_size and ipus % replica_group_size:
    raise ValueError(
      "`replica_group_size` must divide the number of replicas, but it is "
      f"{replica_group_size} on {ipus} IPUs."
    )
  if system.tracing.identical_replicas:
    return x * (replica_group_size or system.tracing.identical_replicas)

  def gradient(upstream: tf.Tensor) -> tf.Tensor:
    return cross_replica_sum(upstream, replica_group_size)

  @tf.custom_gradient
  def exchange(value: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    return lockstep.mark_sum(value, replica_group_size), gradient

  with tf.name_scope(name or "cross_replica_sum"):
    return exchange(x)


def cross_replica_mean(
  x: TensorLike, replica_group_size: int | None = None, name: str | None = None
) -> tf.Tensor:
  """Returns the mean of `x` over all replicas, or over this replica's group."""
  x = tf.convert_to_tensor(x)
  count = cross_replica_sum(tf.ones([], x.dtype), replica_group_size)
  if not x.dtype.is_floating:
    return cross_replica_sum(x, replica_group_size, name) // count
  # Dividing first keeps float16 from overflowing.
  return cross_replica_sum(x / count, replica_group_size, name)


def assume_equal_across_replicas(tensors: Nest, inplace: bool = False) -> Nest:
  """Returns `tensors` unchanged. Like Poplar's, it passes on no gradient."""
  return tf.nest.map_structure(tf.stop_gradient, tensors)
