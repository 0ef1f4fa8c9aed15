"""`ipu.all_to_all_op`: gives each replica values from all the others."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.runtime import collectives


def all_to_all(
  x: TensorLike,
  split_dimension: int,
  concat_dimension: int,
  replication_factor: int,
  name: str | None = None,
) -> tf.Tensor:
  """Gives replica r block r of each replica's `x`, joined in their order.

  The result has the shape of `x`, and its gradient is the reverse exchange.
  """
  count = replication_factor
  x = _guards.check_input(x, "all_to_all", _guards.NUMBERS)

  def exchange(value: tf.Tensor, split: int, concat: int) -> tf.Tensor:
    blocks = tf.stack(tf.split(value, count, split))
    position = collectives.replica_index() % count
    received = collectives.all_gather(blocks, count)[:, position]
    return tf.concat(tf.unstack(received, count), concat)

  @tf.custom_gradient
  def forward(value: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    result = exchange(value, split_dimension, concat_dimension)

    def backward(upstream: tf.Tensor) -> tf.Tensor:
      upstream = tf.reshape(upstream, result.shape)
      return exchange(upstream, concat_dimension, split_dimension)

    return tf.reshape(result, x.shape), backward

  return forward(x)


def all_gather(
  x: Nest, replication_factor: int, name: str | None = None
) -> tf.Tensor | list[tf.Tensor]:
  """Stacks each tensor of a nest over `replication_factor` replicas.

  Returns:
    A flat list, or a lone tensor bare. They have no gradient.
  """

  def gather(value: TensorLike) -> tf.Tensor:
    value = _guards.check_input(value, "all_gather", _guards.NUMBERS)
    rows = collectives.all_gather(value, replication_factor)
    return _guards.without_gradient(rows, "IpuAllGather")

  results = list(map(gather, _guards.flatten(x)))
  return results[0] if len(results) == 1 else results
