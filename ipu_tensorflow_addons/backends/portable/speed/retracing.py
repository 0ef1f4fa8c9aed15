"""Tells when a `tf.function` is being traced again, for a new shape.

Such a function is likely to meet many more shapes, and compiling a kernel for
each would take several times as long as tracing does. So kernels are compiled
only for the shapes that they had in the function's first trace.
"""

from __future__ import annotations

import inspect
import weakref
from typing import Any, Callable, NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.compat import patching, tf_internals


class _Trace(NamedTuple):
  """One trace of a function. All of its traces share their `first_shapes`."""

  is_first: bool
  first_shapes: set[tuple[int, ...]]


_traces: weakref.WeakKeyDictionary[tf.Graph, _Trace] = (
  weakref.WeakKeyDictionary()
)


def is_new_shape(shape: tuple[int, ...]) -> bool:
  """Returns whether a function in progress lacked a shape in its first trace.

  During a first trace, it records the shape. If this TensorFlow does not let us
  follow traces, no shape is new.
  """
  traces = [_traces[graph] for graph in graphs.enclosing() if graph in _traces]
  for trace in traces:
    if trace.is_first:
      trace.first_shapes.add(shape)
  return any(shape not in trace.first_shapes for trace in traces)


def _has_the_expected_tracer() -> bool:
  """Every `tf.function` goes through the patch, so it has to fit exactly."""
  module = tf_internals.tracing_compilation
  create = getattr(module, "_create_concrete_function", None)
  expected = ["function_type", "type_context", "func_graph", "tracing_options"]
  return (
    callable(create) and list(inspect.signature(create).parameters) == expected
  )


_CAN_FOLLOW_TRACES = _has_the_expected_tracer()


@patching.wraps(
  "tf_internals.tracing_compilation._create_concrete_function",
  when=_CAN_FOLLOW_TRACES,
)
def link_each_trace_to_the_first(
  create: Callable[..., Any],
  function_type: Any,
  type_context: Any,
  func_graph: tf.Graph,
  tracing_options: Any,
) -> Any:
  """Kernels are compiled only for the shapes of a function's first trace.

  A graph keeps no reference to its `tf.function`, so this notes which traces
  belong together. It changes nothing about them.
  """
  cache = getattr(tracing_options, "function_cache", None)
  if cache:
    first = _traces.get(cache.values()[0].graph)
    _traces[func_graph] = _Trace(False, first.first_shapes if first else set())
  elif cache is not None:
    _traces[func_graph] = _Trace(True, set())
  return create(function_type, type_context, func_graph, tracing_options)


link_each_trace_to_the_first.apply()
