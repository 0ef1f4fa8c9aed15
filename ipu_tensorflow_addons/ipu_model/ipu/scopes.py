"""`ipu.scopes`: says where the operations of a graph run."""

from __future__ import annotations

import contextlib
from typing import ContextManager, Iterator

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import placement, system


@contextlib.contextmanager
def ipu_scope(device: str) -> Iterator[None]:
  """Places operations on `device`, and makes variables resource variables."""
  variable_scope = tf.compat.v1.variable_scope(
    tf.compat.v1.get_variable_scope(),
    use_resource=True,
    auxiliary_name_scope=False,
  )
  with tf.device(device), system.tracing_with(device=device), variable_scope:
    yield


@contextlib.contextmanager
def ipu_shard(index: int) -> Iterator[None]:
  """Notes that each replica needs IPU `index`, so that fewer of them fit."""
  system.tracing.last_shard = max(system.tracing.last_shard, index)
  yield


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


def stochastic_rounding(override: bool) -> ContextManager[None]:
  """Returns a scope with no effect, since rounding is not modelled."""
  return contextlib.nullcontext()


def partials_type(override_type: DTypeLike) -> ContextManager[None]:
  """Checks the dtype of partial sums, and returns a scope with no effect."""
  if tf.as_dtype(override_type) not in (tf.float16, tf.float32):
    raise ValueError(
      f"`override_type` must be float16 or float32, but is {override_type}."
    )
  return contextlib.nullcontext()
