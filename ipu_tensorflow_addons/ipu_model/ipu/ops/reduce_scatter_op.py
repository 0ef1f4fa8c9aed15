"""`ipu.reduce_scatter_op`: shares out a reduction between the replicas."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards, _reductions
from ipu_tensorflow_addons.ipu_model.runtime import collectives


def reduce_scatter(
  x: Nest,
  replication_factor: int,
  op: str = "COLLECTIVE_OP_ADD",
  name: str | None = None,
) -> tf.Tensor | list[tf.Tensor]:
  """Reduces each vector of a nest over a group, and gives each member a block.

  Returns:
    A flat list, or a lone tensor bare. The last blocks are padded with zeros.
    They have no gradient.
  """
  count = replication_factor

  def scatter(value: TensorLike) -> tf.Tensor:
    value = _guards.check_input(value, "reduce_scatter", _guards.NUMBERS)
    if value.shape.rank != 1 or not value.shape.is_fully_defined():
      raise ValueError(
        f"Shape must be rank 1, with a known size, but is {value.shape}. "
        "Flatten it for reduce_scatter."
      )
    position = collectives.replica_index() % count
    rows = collectives.all_gather(value, count)
    blocks = _reductions.blocks(_reductions.reduce(rows, op, position), count)
    return _guards.without_gradient(blocks[position], "IpuReduceScatter")

  results = list(map(scatter, _guards.flatten(x)))
  return results[0] if len(results) == 1 else results
