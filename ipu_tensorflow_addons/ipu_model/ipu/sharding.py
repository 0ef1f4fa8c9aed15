"""`ipu.sharding`: reads and spreads the shards of a graph's operations."""

from __future__ import annotations

import contextlib
from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.runtime import sharding, tracing


def get_sharding(op: tf.Operation) -> list[int] | None:
  """Returns the indices of the IPUs that an operation is on, if it has any."""
  return sharding.shards_of(op.node_def)


def has_attr(o: tf.Operation, attr_name: str) -> bool:
  return attr_name in o.node_def.attr


def dependencies(
  roots: Sequence[tf.Operation | tf.Tensor],
) -> set[tf.Operation]:
  """Returns the operations of `roots`, and all that must run before them."""
  return tracing.needed_by(
    root if isinstance(root, tf.Operation) else root.op for root in roots
  )


def get_shard_from_colocation(op: tf.Operation) -> bytes | None:
  """Returns the raw shard of a colocated operation, or else of an input."""
  names = [group.decode().partition("@")[2] for group in op.colocation_groups()]
  colocated = []
  for name in names:
    with contextlib.suppress(KeyError):  # It is outside the function.
      colocated.append(op.graph.get_operation_by_name(name))
  for other in [*colocated, *(tensor.op for tensor in op.inputs)]:
    if has_attr(other, sharding.ATTRIBUTE):
      return other.get_attr(sharding.ATTRIBUTE)
  return None


def propagate_sharding(g: tf.Graph) -> None:
  """Gives each colocated operation that has no shard that of its neighbours."""
  has_changed = True
  while has_changed:
    has_changed = False
    for op in g.get_operations():
      is_waiting = has_attr(op, "_class") and get_sharding(op) is None
      if is_waiting and (shard := get_shard_from_colocation(op)):
        op._set_attr(sharding.ATTRIBUTE, tf.compat.v1.AttrValue(s=shard))
        has_changed = True


def enable_sharded_gradient_tape() -> None:
  """Has a tape's gradients inherit shards, as importing `ipu` has done."""
  sharding.shard_the_gradients_of_tapes.apply()
