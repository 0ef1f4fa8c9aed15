"""Tells when an operation should go to Poplar."""

from __future__ import annotations

import functools
import sys
import warnings
from typing import Collection, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.backends.poplar import serving
from ipu_tensorflow_addons.compat import tf_internals

# `ipu.scopes.outside_compilation_scope` gives this attribute to its operations.
_OUTSIDE_COMPILATION = "_xla_outside_compilation"


def tracing_for_ipu() -> bool:
  """Returns whether the operations being made will be compiled for an IPU."""
  # A program cannot reach an IPU without having imported this.
  ipu = sys.modules.get("tensorflow.python.ipu")
  if ipu is None or tf.executing_eagerly():
    return False
  enclosing = graphs.enclosing()
  if any(_is_for_host(graph) for graph in enclosing):
    return False

  device_types = _requested_device_types(enclosing)
  # A compiled program runs whole on its device, whatever scopes it has inside.
  # Keras opens one for the device of each variable that it updates.
  is_one_program = (
    tf.distribute.has_strategy()
    or tf_internals.control_flow_util.GraphOrParentsInXlaContext(enclosing[0])
  )
  deciding_types = device_types if is_one_program else device_types[:1]
  if "IPU" in deciding_types:
    return True
  # Colocating with a variable hides the device that a strategy has chosen.
  if (
    isinstance(tf.distribute.get_strategy(), ipu.ipu_strategy.IPUStrategyV1)
    and not tf.distribute.in_cross_replica_context()
  ):
    return True
  function_names = [getattr(graph, "name", "") for graph in enclosing]
  return serving.is_called_by_exporter(function_names)


def _is_for_host(graph: tf.Graph) -> bool:
  """Returns whether a graph's next operations stay off any IPU in scope."""
  # `tf.data` names the functions that it traces after its methods.
  is_for_dataset = getattr(graph, "name", "").startswith("Dataset_")
  return is_for_dataset or _OUTSIDE_COMPILATION in graph._attr_scope_map


def _requested_device_types(enclosing: Sequence[tf.Graph]) -> list[str]:
  """Returns the type of each open device scope, the innermost first.

  A function's graph does not inherit the scopes of its caller, so each of the
  `enclosing` graphs is asked, and then the eager context.
  """
  device_util = tf_internals.device_util
  names = []
  for graph in enclosing:
    for scope in graph._device_function_stack.peek_objs():
      if scope.function is None:  # `tf.device(None)` hides the outer ones.
        break
      names.append(scope.string_merge(device_util._FakeOperation()))
  if tf.compat.v1.executing_eagerly_outside_functions():
    names.append(device_util.current())
  types = (tf.DeviceSpec.from_string(name or "").device_type for name in names)
  return [device_type for device_type in types if device_type]


def accepts(
  data: tf.Tensor,
  dtypes: Collection[tf.DType] = (tf.float16, tf.float32),
  lacks: Mapping[str, bool] | None = None,
) -> bool:
  """Returns whether an operation is for an IPU, in a form that Poplar has.

  If all that stands in the way is a feature that Poplar lacks, it warns once.

  Args:
    data: The operation's main input.
    dtypes: Those that Poplar's form takes.
    lacks: Features that Poplar's form lacks, and whether each is wanted.
  """
  if not (
    data.dtype in dtypes and data.shape.is_fully_defined() and tracing_for_ipu()
  ):
    return False
  missing = [feature for feature, wanted in (lacks or {}).items() if wanted]
  for feature in missing:
    _warn_once(feature)
  return not missing


@functools.lru_cache(maxsize=None)
def _warn_once(feature: str) -> None:
  warnings.warn(
    f"Poplar has no {feature}, so the IPU will run the portable kernel, which "
    "may take more time and memory.",
    stacklevel=2,
  )
