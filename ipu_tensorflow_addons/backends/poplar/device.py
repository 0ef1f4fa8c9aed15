"""Tells when an operation should go to Poplar."""

from __future__ import annotations

import functools
import sys
import warnings
from typing import Collection, Iterator, Mapping, Sequence

import tensorflow as tf
from tensorflow.python.distribute import device_util
from tensorflow.python.ops import control_flow_util

from ipu_tensorflow_addons.backends.poplar import serving

# `ipu.scopes.outside_compilation_scope` gives this attribute to its operations.
_OUTSIDE_COMPILATION = "_xla_outside_compilation"


def tracing_for_ipu() -> bool:
  """Returns whether the operations being made will be compiled for an IPU."""
  # A program cannot reach an IPU without having imported this.
  ipu = sys.modules.get("tensorflow.python.ipu")
  if ipu is None or tf.executing_eagerly():
    return False
  graphs = list(_enclosing_graphs())
  if any(map(_is_for_host, graphs)):
    return False

  placements = _requested_device_types(graphs)
  # A compiled program runs whole on its device, whatever scopes it has inside.
  # Keras opens one for the device of each variable that it updates.
  is_one_program = (
    tf.distribute.has_strategy()
    or control_flow_util.GraphOrParentsInXlaContext(graphs[0])
  )
  if "IPU" in (placements if is_one_program else placements[:1]):
    return True
  # Colocating with a variable hides the device that a strategy has chosen.
  if (
    isinstance(tf.distribute.get_strategy(), ipu.ipu_strategy.IPUStrategyV1)
    and not tf.distribute.in_cross_replica_context()
  ):
    return True
  return serving.is_exporting([getattr(graph, "name", "") for graph in graphs])


def _enclosing_graphs() -> Iterator[tf.Graph]:
  """Yields the graph being built, and then those that will call it."""
  graph = tf.compat.v1.get_default_graph()
  while graph is not None:
    yield graph
    graph = getattr(graph, "outer_graph", None)


def _is_for_host(graph: tf.Graph) -> bool:
  """Returns whether a graph's next operations stay off any IPU in scope."""
  # `tf.data` names the functions that it traces after its methods.
  is_for_dataset = getattr(graph, "name", "").startswith("Dataset_")
  return is_for_dataset or _OUTSIDE_COMPILATION in graph._attr_scope_map


def _requested_device_types(graphs: Sequence[tf.Graph]) -> list[str]:
  """Returns the type of each open device scope, the innermost first.

  A function's graph does not inherit the scopes of its caller, so each of the
  `graphs` is asked, and then the eager context.
  """
  names = []
  for graph in graphs:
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
  """Whether this is for an IPU, and is in a form that Poplar has.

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
