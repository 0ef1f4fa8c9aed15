"""`ipu.within_replica_ops`: collectives between the IPUs of one replica.

Each takes a list of S tensors, of which item i was made under `ipu_shard(i)`,
and returns such a list. The reductions take scalars and vectors, and first pad
each with zeros to the longest.
"""

from __future__ import annotations

import functools
from typing import Callable, List, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _reductions
from ipu_tensorflow_addons.ipu_model.runtime import errors, markers, sharding

_Shards = List[tf.Tensor]


def all_reduce(input_shards: Sequence[TensorLike], op: str) -> _Shards:
  """Gives each shard the reduced vector."""
  reduce = functools.partial(_all_reduce, op=op)
  return _exchange(_padded(_checked(input_shards)), reduce, reduce)


def reduce_scatter(input_shards: Sequence[TensorLike], op: str) -> _Shards:
  """Gives each shard a block of the reduced vector, padded with zeros."""
  shards = _padded(_checked(input_shards))

  def scatter(values: _Shards) -> _Shards:
    return [
      _reductions.blocks(vector, len(values))[shard]
      for shard, vector in enumerate(_all_reduce(values, op))
    ]

  def gather(blocks: _Shards) -> _Shards:
    return [tf.concat(blocks, 0)[: shards[0].shape.num_elements()]] * len(
      blocks
    )

  return _exchange(shards, scatter, gather)


def all_gather(input_shards: Sequence[TensorLike], axis: int = 0) -> _Shards:
  """Gives each shard all the items, flattened and joined.

  That is then reshaped as `tf.concat` along `axis` would be shaped.
  """
  shards = _checked(input_shards)
  shapes = [shard.shape.as_list() or [1] for shard in shards]
  axis %= len(shapes[0])
  if len({(*shape[:axis], *shape[axis + 1 :]) for shape in shapes}) > 1:
    raise ValueError(
      f"The shards must have the same sizes off axis {axis}, but are {shapes}."
    )
  joined_shape = [*shapes[0][:axis], -1, *shapes[0][axis + 1 :]]

  def gather(values: _Shards) -> _Shards:
    flat = tf.concat([tf.reshape(value, [-1]) for value in values], 0)
    return [tf.reshape(flat, joined_shape)] * len(values)

  def scatter(upstream: _Shards) -> _Shards:
    sizes = [shard.shape.num_elements() for shard in shards]
    parts = tf.split(tf.reshape(tf.add_n(upstream), [-1]), sizes)
    return [tf.reshape(x, shard.shape) for x, shard in zip(parts, shards)]

  return _exchange(shards, gather, scatter)


def _checked(input_shards: Sequence[TensorLike]) -> _Shards:
  """Returns the items as tensors, with the checks of Poplar's compiler."""
  if len(set(map(id, input_shards))) < len(input_shards):
    raise ValueError(
      "input_shards has duplicate entries. Copy a tensor with tf.identity."
    )
  shards = list(map(tf.convert_to_tensor, input_shards))
  if len({shard.dtype for shard in shards}) > 1:
    raise ValueError("The shards must all have the same type. Cast them.")
  if len({shard.shape.rank for shard in shards}) > 1:
    raise ValueError("The shards must all have the same rank. Reshape them.")
  # Those of another graph, and constants, could have been put anywhere.
  ipus = [
    sharding.shards_of(shard.op.node_def) if hasattr(shard, "op") else None
    for shard in shards
  ]

  def check(target: markers.Target) -> None:
    if any(own not in (None, [ipu]) for ipu, own in enumerate(ipus)):
      raise errors.failed_precondition(
        "The operands of a collective within a replica must be in incrementing "
        f"shard order, from 0, but are on {ipus}."
      )
    if len(ipus) != target.ipus_per_replica:
      raise errors.failed_precondition(
        "A collective within a replica needs an operand for each ipu, but has "
        f"{len(ipus)} for {target.ipus_per_replica}."
      )

  return [markers.checked(shards[0], check), *shards[1:]]


def _padded(shards: _Shards) -> _Shards:
  if shards[0].shape.rank > 1:
    raise ValueError(
      f"A reduction takes rank 0 or 1, but was given {shards[0].shape}."
    )
  vectors = [tf.reshape(shard, [-1]) for shard in shards]
  size = max(vector.shape.num_elements() for vector in vectors)
  return [
    tf.pad(vector, [(0, size - vector.shape.num_elements())])
    for vector in vectors
  ]


def _all_reduce(vectors: _Shards, op: str) -> _Shards:
  rows = tf.stack(vectors)
  return [
    _reductions.reduce(rows, op, shard, without=("MEAN", "SQUARE_ADD"))
    for shard in range(len(vectors))
  ]


def _exchange(
  shards: _Shards,
  forward: Callable[[_Shards], _Shards],
  backward: Callable[[_Shards], _Shards],
) -> _Shards:
  """Returns `forward(shards)`, each on its IPU. `backward` is its gradient."""

  @tf.custom_gradient
  def exchange(*values: tf.Tensor) -> tuple[_Shards, Callable[..., _Shards]]:
    results = list(map(tf.identity, forward(list(values))))

    def gradient(*upstream: tf.Tensor | None) -> _Shards:
      return backward(
        [
          tf.zeros_like(y) if dy is None else tf.convert_to_tensor(dy)
          for dy, y in zip(upstream, results)
        ]
      )

    return results, gradient

  placed = []
  for shard, result in enumerate(exchange(*shards)):
    with sharding.scope(shard):
      placed.append(tf.identity(result))
  return placed
