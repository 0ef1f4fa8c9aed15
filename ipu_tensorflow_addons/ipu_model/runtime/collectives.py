"""Exchanges values between replicas. Each exchange is built on a marked sum."""

from __future__ import annotations

from typing import Callable

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.compat.tf_internals import NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import (
  errors,
  markers,
  placement,
  system,
)
from ipu_tensorflow_addons.ipu_model.runtime.markers import Kind
from ipu_tensorflow_addons.sdk import instances

# As the size of a group, this stands for the option of that name.
BATCH_NORM_GROUP = (
  "norms.experimental.distributed_batch_norm_replica_group_size"
)


def replica_index() -> tf.Tensor:
  return markers.opaque(0, Kind.REPLICA_INDEX)


def replica_count() -> tf.Tensor:
  return markers.opaque(1, Kind.REPLICA_COUNT)


def all_sum(value: TensorLike, size: int | str | None = None) -> tf.Tensor:
  """Returns the sum over each `size` consecutive replicas, or over all."""
  device = placement.eager_ipu() if tf.executing_eagerly() else None
  if device and system.ipus_in(device) > 1:
    raise NotImplementedError(
      "The IPU model cannot give replicas to an eager operation. Call it in a "
      "tf.function."
    )

  @tf.custom_gradient
  def exchange(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    return markers.opaque(x, Kind.SUM, size), lambda dy: all_sum(dy, size)

  x = tf.convert_to_tensor(value)
  if x.dtype == tf.float16:  # So that the result is rounded like any other.
    return tf.cast(exchange(tf.cast(x, tf.float32)), x.dtype)
  return exchange(x)


def all_mean(value: TensorLike, size: int | str | None = None) -> tf.Tensor:
  """Returns the mean over each `size` consecutive replicas, or over all."""
  x = tf.convert_to_tensor(value)
  if not x.dtype.is_floating:
    count = all_sum(tf.ones([], x.dtype), size)
    return tf.truncatediv(all_sum(x, size), count)
  wide = tf.cast(x, tf.float32) if x.dtype == tf.float16 else x
  count = all_sum(tf.ones([], wide.dtype), size)
  return tf.cast(all_sum(wide, size) / count, x.dtype)


def all_gather(value: tf.Tensor, size: int) -> tf.Tensor:
  """Returns the values of `size` consecutive replicas, on a new first axis."""
  if value.dtype == tf.bool:
    return tf.cast(all_gather(tf.cast(value, tf.int32), size), tf.bool)
  rows = tf.reshape(tf.range(size), [size] + [1] * value.shape.rank)
  is_own = tf.equal(rows, replica_index() % size)
  return all_sum(tf.where(is_own, value[None], tf.zeros_like(value)), size)


def from_each_instance(value: tf.Tensor) -> tf.Tensor:
  """Returns the values that the instances' hosts have, on a new first axis."""

  def exchange(array: np.ndarray) -> np.ndarray:
    kind = f"{array.dtype} of {array.shape}"
    return np.stack(instances.all_gather(np.array(array), kind))

  if tf.executing_eagerly():
    return tf.constant(exchange(np.asarray(value)), value.dtype)
  with tf.device("/device:CPU:0"):
    values = tf.numpy_function(exchange, [value], value.dtype)
  values.set_shape(
    tf.TensorShape([instances.current().size]).concatenate(value.shape)
  )
  return values


def group_size(node: NodeDef, replicas: int) -> int:
  """Returns how many replicas meet at a node, which is 1 unless it is a sum.

  Args:
    node: Any of a program's.
    replicas: How many this instance has. A group may span several instances.

  Raises:
    tf.errors.InvalidArgumentError: The replicas do not make whole groups.
  """
  if markers.kind_of(node) is not Kind.SUM:
    return 1
  replicas *= system.instance()[1]
  size = markers.argument_of(node) or replicas
  if size == BATCH_NORM_GROUP:
    size = system.option(BATCH_NORM_GROUP) or 1
  if replicas % size:
    raise errors.invalid_argument(
      f"The size of a group of replicas, {size}, must divide the number of "
      f"replicas, {replicas}. Change one of them."
    )
  return size
