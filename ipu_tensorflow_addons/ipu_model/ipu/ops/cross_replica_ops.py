"""`ipu.cross_replica_ops` and `ipu.replication_ops`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.runtime import lockstep, system


def cross_replica_sum(
  x: Any, replica_group_size: int | None = None, name: str | None = None
) -> tf.Tensor:
  x = tf.convert_to_tensor(x)
  ipus = system.ipus_in(system.tracing.device)
  if replica_group_size and ipus % replica_group_size:
    raise ValueError(
      "`replica_group_size` must divide the number of replicas, but it is "
      f"{replica_group_size} on {ipus} IPUs."
    )
  if system.tracing.identical_replicas:
    return x * (replica_group_size or system.tracing.identical_replicas)

  @tf.custom_gradient
  def exchange(value: tf.Tensor) -> Any:
    total = tf.raw_ops.Snapshot(
      input=value, name=lockstep.sum_marker(replica_group_size)
    )
    return total, lambda gradient: cross_replica_sum(
      gradient, replica_group_size
    )

  with tf.name_scope(name or "cross_replica_sum"):
    return exchange(x)


def cross_replica_mean(
  x: Any, replica_group_size: int | None = None, name: str | None = None
) -> tf.Tensor:
  x = tf.convert_to_tensor(x)
  count = cross_replica_sum(tf.ones([], x.dtype), replica_group_size)
  if not x.dtype.is_floating:
    return cross_replica_sum(x, replica_group_size, name) // count
  # Dividing first keeps float16 from overflowing.
  return cross_replica_sum(x / count, replica_group_size, name)


def assume_equal_across_replicas(tensors: Any, inplace: bool = False) -> Any:
  """An identity which, like Poplar's, has no gradient."""
  return tf.nest.map_structure(tf.stop_gradient, tensors)


def replication_index(name: str | None = None) -> tf.Tensor:
  return tf.raw_ops.Snapshot(input=tf.constant(0), name=lockstep.INDEX_MARKER)
