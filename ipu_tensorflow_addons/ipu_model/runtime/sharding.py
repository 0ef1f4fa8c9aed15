"""Says which of a replica's IPUs an operation is on, by XLA's attribute."""

from __future__ import annotations

from typing import Any, ContextManager, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import patching, tf_internals
from ipu_tensorflow_addons.compat.tf_internals import NodeDef

ATTRIBUTE = "_XlaSharding"


def scope(index: int | Sequence[int]) -> ContextManager[None]:
  """Returns a scope for one IPU, for one of each output, or with -1 for all."""
  return _serialized_scope(_proto(index).SerializeToString())


def shards_of(node: NodeDef) -> list[int] | None:
  """Returns the IPUs that a node is on, if it has been given any."""
  if ATTRIBUTE not in node.attr:
    return None
  proto = tf_internals.xla_data_pb2.OpSharding.FromString(
    node.attr[ATTRIBUTE].s
  )
  parts = proto.tuple_shardings or [proto]
  return [ipu for part in parts for ipu in part.tile_assignment_devices]


def _proto(index: int | Sequence[int]) -> Any:
  sharding = tf_internals.xla_data_pb2.OpSharding
  if isinstance(index, (list, tuple)):
    return sharding(type=sharding.TUPLE, tuple_shardings=map(_proto, index))
  return sharding(type=sharding.MAXIMAL, tile_assignment_devices=[index])


def _serialized_scope(sharding: bytes | None) -> ContextManager[None]:
  value = None if sharding is None else tf.compat.v1.AttrValue(s=sharding)
  return tf.compat.v1.get_default_graph()._attr_scope({ATTRIBUTE: value})


@patching.wraps("tf_internals.gradients_util._MaybeCompile")
def shard_gradients_like_their_operations(
  differentiate: patching.Function, name: str, op: tf.Operation, *args: Any
) -> Any:
  """The gradient of an operation is computed on that operation's IPU."""
  try:
    sharding = op.get_attr(ATTRIBUTE)
  except ValueError:
    return differentiate(name, op, *args)
  with _serialized_scope(sharding):
    return differentiate(name, op, *args)


@patching.wraps("tf_internals.execute.record_gradient")
def record_shards_on_tapes(
  record: patching.Function,
  name: str,
  inputs: Sequence[tf.Tensor],
  attributes: Sequence[Any] | None,
  *args: Any,
) -> None:
  """A tape keeps an operation's public attributes, and so loses its shard."""
  sharding = tf.compat.v1.get_default_graph()._attr_scope_map.get(ATTRIBUTE)
  if sharding is not None:
    attributes = (*(attributes or ()), ATTRIBUTE, sharding.s)
  record(name, inputs, attributes, *args)


@patching.changes("tf_internals.backprop._gradient_function")
def shard_the_gradients_of_tapes() -> None:
  """A tape too computes the gradient of an operation on that one's IPU."""
  stock = tf_internals.backprop._gradient_function

  def differentiate(name: str, attributes: Any, *args: Any) -> Any:
    if not attributes or ATTRIBUTE not in attributes[-2:-1]:
      return stock(name, attributes, *args)
    with _serialized_scope(attributes[-1]):
      return stock(name, attributes, *args)

  tf_internals.pywrap_tfe.TFE_Py_RegisterGradientFunction(differentiate)
