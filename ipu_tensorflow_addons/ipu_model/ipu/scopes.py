"""`ipu.scopes`: says where and how the operations of a graph run."""

from __future__ import annotations

import contextlib
from typing import ContextManager, Iterator, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import (
  floats,
  placement,
  sharding,
  system,
)

_AttrValue = tf.compat.v1.AttrValue
_PARTIALS_TYPES = {tf.float16: "F16", tf.float32: "F32"}


@contextlib.contextmanager
def ipu_scope(device: str) -> Iterator[None]:
  """Places operations on `device`, and makes variables resource variables."""
  variable_scope = tf.compat.v1.get_variable_scope()
  earlier = variable_scope.use_resource
  variable_scope.set_use_resource(True)
  try:
    with tf.device(device):
      yield
  finally:
    if not tf.executing_eagerly():  # Which has no other kind of variable.
      variable_scope.set_use_resource(earlier)


def ipu_jit_scope(ipu_scope: int | str) -> ContextManager[None]:
  """Returns a scope that names a cluster for XLA. It places nothing."""
  name = _AttrValue(s=f"jit_scope_ipu_{ipu_scope}".encode())
  return tf.compat.v1.get_default_graph()._attr_scope(
    {"_XlaCompile": _AttrValue(b=True), "_XlaScope": name}
  )


def ipu_shard(index: int | Sequence[int]) -> ContextManager[None]:
  """Returns a scope for one of a replica's IPUs, or for all with -1.

  The more IPUs a program uses, the fewer replicas of it fit.
  """
  return sharding.scope(index)


def outside_compilation_scope(name: str = "outside") -> ContextManager[None]:
  """Returns a scope for the part of an IPU program that runs on the host."""
  if placement.is_on_host():
    raise ValueError(
      "Illegal nesting of outside_compilation_scope. Remove the inner one."
    )
  graph = tf.compat.v1.get_default_graph()
  if not (
    system.tracing.compiling
    or tf_internals.control_flow_util.GraphOrParentsInXlaContext(graph)
  ):
    raise ValueError(
      "outside_compilation_scope is only allowed in XLA context. Use it in a "
      "function that IPUStrategy.run or ipu_compiler.compile is given."
    )
  return placement.on_host(name)


@contextlib.contextmanager
def frontend_attribute(
  attribute_name: str, attribute_value: str, restore_to: str | None = None
) -> Iterator[None]:
  """Gives the operations inside a pair of strings, for XLA's back end.

  Args:
    attribute_name: The first. An inner scope's value for it wins.
    attribute_value: The second.
    restore_to: The value that later operations get, if no outer scope has one.
  """
  in_scope = tf.compat.v1.get_default_graph()._attr_scope_map
  kind = tf_internals.xla_data_pb2.FrontendAttributes

  def swap(value: str | None) -> str | None:
    current = in_scope.pop(floats.FRONTEND_ATTRIBUTES, _AttrValue(s=b""))
    attributes = kind.FromString(current.s)
    earlier = attributes.map.get(attribute_name)
    if value is None:
      del attributes.map[attribute_name]
    else:
      attributes.map[attribute_name] = value
    if attributes.map:
      text = attributes.SerializeToString()
      in_scope[floats.FRONTEND_ATTRIBUTES] = _AttrValue(s=text)
    return earlier

  outer_value = swap(attribute_value)
  try:
    yield
  finally:
    swap(restore_to if outer_value is None else outer_value)


def stochastic_rounding(override: bool) -> ContextManager[None]:
  """Returns a scope in which this takes the place of the option `esr`."""
  return frontend_attribute(
    floats.STOCHASTIC_ROUNDING,
    "THREESTATE_ON" if override else "THREESTATE_OFF",
    restore_to="THREESTATE_UNDEFINED",
  )


def partials_type(override_type: DTypeLike) -> ContextManager[None]:
  """Returns a scope that names the dtype of partial sums. It has no effect."""
  dtype = tf.as_dtype(override_type)
  if dtype not in _PARTIALS_TYPES:
    raise ValueError(f"Only support float16, float32, provided {dtype.name}.")
  return frontend_attribute(
    "PARTIALS_TYPE", _PARTIALS_TYPES[dtype], restore_to="PRIMITIVE_TYPE_INVALID"
  )
