"""Places operations on the model's IPU devices, which are names for the host.

Device scopes hold an IPU's name, just as they do with an SDK, and that is how
the Poplar back end finds it. An operation that is made inside reports that
device, but has none in its graph, so stock TensorFlow can run it. Eager ones
reach the host by soft placement.
"""

from __future__ import annotations

import functools
from typing import Any, ContextManager

import tensorflow as tf

from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.compat import patching, tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import library, system

_HAS_C_TENSORS = tf_internals.SymbolicTensor is not None  # From 2.13.
# In 2.13 itself that class is a stub, and a graph's tensors are `tf.Tensor`s.
_HAS_STUB = _HAS_C_TENSORS and not hasattr(
  tf_internals.SymbolicTensor, "device"
)


def current_ipu() -> str | None:
  """Returns the device of the innermost scope for an IPU, if one is open."""
  device = tf_internals.device_util.current()  # It knows eager scopes.
  return _ipu_in_graphs() or (device if is_ipu(device) else None)


def eager_ipu() -> str | None:
  """Does as `current_ipu`, for the scopes that were opened eagerly."""
  device = tf_internals.eager_context.context().device_name
  return device if is_ipu(device) else None


def ipu_that_runs() -> str | None:
  """Does as `current_ipu`, unless this is traced to be called elsewhere."""
  if tf.executing_eagerly():
    return eager_ipu()
  return current_ipu() if system.tracing.takes_eager_scope else _ipu_in_graphs()


def _ipu_in_graphs() -> str | None:
  devices = []
  for graph in graphs.enclosing():
    probe = tf_internals.device_util._FakeOperation()
    graph._apply_device_functions(probe)
    devices.append(probe.device)
  return next(filter(is_ipu, devices), None)


def is_tracing_for_ipu() -> bool:
  """Returns whether the operations being added to a graph are for an IPU."""
  if tf.executing_eagerly() or is_on_host():
    return False
  return system.tracing.compiling or current_ipu() is not None


def ipu_of(owner: object) -> str | None:
  """Returns the IPU device that something was placed on, if it was."""
  return getattr(owner, "_ipu_device", None)


def has_ipu_operations(graph: tf.Graph) -> bool:
  return ipu_of(graph) is not None


def place(variable: tf.Variable, device: str) -> None:
  """Has a variable report an IPU device."""
  variable._ipu_device = device


def on_host(name: str) -> ContextManager[None]:
  """Returns a scope whose operations are left out of an IPU's program."""
  return tf.compat.v1.get_default_graph()._attr_scope(
    {library.OUTSIDE_COMPILATION: tf.compat.v1.AttrValue(s=name.encode())}
  )


def is_on_host() -> bool:
  """Returns whether a scope from `on_host` is open."""
  return any(
    library.OUTSIDE_COMPILATION in graph._attr_scope_map
    for graph in graphs.enclosing()
  )


@functools.lru_cache(maxsize=None)
def is_ipu(device: str | None) -> bool:
  return tf.DeviceSpec.from_string(device or "").device_type == "IPU"


@patching.changes("tensorflow.config.get_soft_device_placement")
def run_eager_ipu_operations_on_the_host() -> None:
  """Soft placement would be off if TensorFlow were first used in a graph."""
  tf.config.set_soft_device_placement(True)


@patching.wraps("tensorflow.Operation._set_device_from_string")
def run_ipu_operations_on_the_host(
  set_device: patching.Function, op: tf.Operation, device: str
) -> None:
  """Stock TensorFlow has no IPUs, so an operation placed on one is unplaced."""
  if is_ipu(device):
    op._ipu_device = op.graph._ipu_device = device
    system.tracing.placed_on, device = device, ""
  elif ipu_of(op):
    op._ipu_device = None
  set_device(op, device)


@patching.changes(
  "tensorflow.Operation.device",
  "tf_internals.resource_variable_ops.BaseResourceVariable.device",
)
def report_ipu_devices() -> None:
  """Operations, tensors and variables that are on an IPU say so."""
  variable = tf_internals.resource_variable_ops.BaseResourceVariable
  tf.Operation.device = _reporting_ipus(tf.Operation.device)
  variable.device = _reporting_ipus(variable.device)


@patching.changes(
  "tf_internals.SymbolicTensor.device", when=_HAS_C_TENSORS and not _HAS_STUB
)
def report_the_devices_of_tensors() -> None:
  """A later TensorFlow's tensors do not ask their operations for the device."""
  tf_internals.SymbolicTensor.device = property(lambda x: x.op.device)


@patching.changes("tensorflow.Tensor.device", when=_HAS_STUB)
def report_the_devices_of_plain_tensors() -> None:
  """TensorFlow 2.13's tensors do not ask for it, and have no subclass."""
  tf.Tensor.device = property(lambda x: x.op.device)


def _reporting_ipus(device: Any) -> property:
  return property(lambda owner: ipu_of(owner) or device.fget(owner))
