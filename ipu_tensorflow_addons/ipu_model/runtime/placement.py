"""Places operations on the model's IPU devices, which are names for the host.

Device scopes hold an IPU's name, just as they do with an SDK, and that is how
the Poplar back end finds it. The operations made inside get no device, so stock
TensorFlow can run them. Eager ones reach the host by soft placement.
"""

from __future__ import annotations

import functools
from typing import ContextManager, Iterator

import tensorflow as tf

from ipu_tensorflow_addons.compat import patching, tf_internals

_OUTSIDE_COMPILATION = "_xla_outside_compilation"


def _enclosing_graphs() -> Iterator[tf.Graph]:
  """Yields the graph being traced, and then each graph around it."""
  graph = tf.compat.v1.get_default_graph()
  while graph is not None:
    yield graph
    graph = getattr(graph, "outer_graph", None)


def current_ipu() -> str | None:
  """Returns the device of the innermost scope for an IPU, if one is open."""
  devices = []
  for graph in _enclosing_graphs():
    probe = tf_internals.device_util._FakeOperation()
    graph._apply_device_functions(probe)
    devices.append(probe.device)
  devices.append(tf_internals.device_util.current())  # It knows eager scopes.
  return next(filter(_is_ipu, devices), None)


def on_host(name: str) -> ContextManager[None]:
  """Returns a scope whose operations are left out of an IPU's program."""
  return tf.compat.v1.get_default_graph()._attr_scope(
    {_OUTSIDE_COMPILATION: tf.compat.v1.AttrValue(s=name.encode())}
  )


def is_on_host() -> bool:
  """Returns whether a scope from `on_host` is open."""
  return any(
    _OUTSIDE_COMPILATION in graph._attr_scope_map
    for graph in _enclosing_graphs()
  )


@functools.lru_cache(maxsize=None)
def _is_ipu(device: str) -> bool:
  return tf.DeviceSpec.from_string(device).device_type == "IPU"


@patching.wraps("tensorflow.Graph._apply_device_functions")
def run_ipu_operations_on_the_host(
  apply_device_functions: patching.Function, graph: tf.Graph, op: object
) -> None:
  """Stock TensorFlow has no IPUs, so an operation placed on one is unplaced."""
  apply_device_functions(graph, op)
  # The probes of `current_ipu` are not operations, and keep their device.
  if isinstance(op, tf.Operation) and _is_ipu(op.device):
    op._set_device("")
