"""`ipu.cross_replica_ops`: exchanges of values between replicas."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.runtime import collectives


def cross_replica_sum(
  x: TensorLike, replica_group_size: int | None = None, name: str | None = None
) -> tf.Tensor:
  """Returns the sum of `x` over all replicas, or over this replica's group.

  A group is `replica_group_size` consecutive replicas.
  """
  with tf.name_scope(name or "cross_replica_sum"):
    return collectives.all_sum(x, replica_group_size)


def cross_replica_mean(
  x: TensorLike, replica_group_size: int | None = None, name: str | None = None
) -> tf.Tensor:
  """Returns the mean of `x` over all replicas, or over this replica's group."""
  with tf.name_scope(name or "cross_replica_mean"):
    return collectives.all_mean(x, replica_group_size)


def assume_equal_across_replicas(tensors: Nest, inplace: bool = False) -> Nest:
  """Returns `tensors` unchanged. Like Poplar's, it passes on no gradient."""
  return tf.nest.map_structure(tf.stop_gradient, tensors)
