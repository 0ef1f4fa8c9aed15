"""Has a `tf.function` trace again when what its trace assumed has changed.

TensorFlow picks a trace by the arguments alone. Code that reads anything else
as it is traced says so with `assume`. This module's patches then replace a
trace that is out of date, or refuse it if the user holds the trace itself.
"""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Dict, NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons.compat import patching, tf_internals

_ASSUMPTIONS = "_ipu_assumptions"  # An attribute of a graph.
_IS_WATCHED = "_ipu_is_watched"  # One of a `tf.function`.


class _Assumption(NamedTuple):
  value: object
  subject: str


_Assumptions = Dict[Callable[[], object], _Assumption]

_are_unwatched_outdated = False


class OutdatedTraceError(RuntimeError):
  """A concrete function would compute by rules that no longer hold."""


def assume(read: Callable[[], object], subject: str) -> None:
  """Makes the functions being traced last only while `read()` stays the same.

  Args:
    read: A quick function. The traces keep it alive.
    subject: What it reads, in words for the user.
  """
  _record({read: _Assumption(read(), subject)})


def outdate_unwatched() -> None:
  """Outdates each `tf.function` that was traced before these patches applied.

  What those assumed is unknown.
  """
  global _are_unwatched_outdated
  _are_unwatched_outdated = True


def forget(function: Any) -> None:
  """Drops every trace of a `tf.function`, unless it was loaded from a file."""
  _take_traces(function, _untraced(function))


def _untraced(function: Any) -> Any:
  """Returns a copy with no traces. One from a file cannot be traced again."""
  if type(function) is not tf_internals.def_function.Function:
    return function
  return function._clone(function.python_function)


def _take_traces(function: Any, source: Any) -> None:
  with function._lock:  # Other threads may be waiting for it.
    vars(function).update(vars(source), _lock=function._lock)


def _retraced(
  use: patching.Function, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
  """Uses a new trace. Other threads never find the function without one."""
  copy = _untraced(function)
  result = use(copy, *args, **kwargs)
  _take_traces(function, copy)
  return result


def _record(assumptions: _Assumptions) -> None:
  graph = tf.compat.v1.get_default_graph()
  while graph.building_function:
    known = getattr(graph, _ASSUMPTIONS, {})
    setattr(graph, _ASSUMPTIONS, known)
    for read, assumption in assumptions.items():
      known.setdefault(read, assumption)
    graph = graph.outer_graph


def _checked(concrete: Any) -> _Assumptions:
  """Returns what a concrete function assumes, if all of that still holds."""
  assumptions = getattr(concrete.graph, _ASSUMPTIONS, {})
  for read, (value, subject) in assumptions.items():
    if read() != value:
      raise OutdatedTraceError(
        f"{concrete.graph.name} was traced before a change to {subject}. Call "
        "its tf.function, or get_concrete_function again, or make its dataset "
        "again."
      )
  return assumptions


def _watch(function: Any) -> None:
  if _IS_WATCHED not in vars(function):
    if function.experimental_get_tracing_count():
      if not _are_unwatched_outdated:
        return
      forget(function)
    vars(function)[_IS_WATCHED] = True


@patching.wraps("tf_internals.ConcreteFunction._call_flat")
def refuse_outdated_traces(
  call: patching.Function, concrete: Any, /, *args: Any, **kwargs: Any
) -> Any:
  """A trace must not run once the layers or the arithmetic in it have changed.

  A function that calls it assumes all that it does.
  """
  if assumptions := _checked(concrete):
    _record(assumptions)
  return call(concrete, *args, **kwargs)


@patching.wraps("tf_internals.iterator_ops.OwnedIterator._create_iterator")
def refuse_outdated_datasets(
  create: patching.Function, iterator: Any, dataset: Any
) -> None:
  """A dataset holds its traces, and runs them by itself."""
  pending, seen = [dataset], set()
  while pending:
    part = pending.pop()
    if id(part) not in seen:
      seen.add(id(part))
      pending += part._inputs()
      for wrapper in filter(None, part._functions()):
        if isinstance(wrapper.function, tf_internals.ConcreteFunction):
          _record(_checked(wrapper.function))
  create(iterator, dataset)


@patching.wraps("tf_internals.def_function.Function.__call__")
def call_a_current_trace(
  call: patching.Function, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
  """A `tf.function` replaces such a trace, which is refused before it runs."""
  if tf.config.functions_run_eagerly():
    return call(function, *args, **kwargs)
  _watch(function)
  with contextlib.suppress(OutdatedTraceError):
    return call(function, *args, **kwargs)
  return _retraced(call, function, *args, **kwargs)


@patching.wraps("tf_internals.def_function.Function.get_concrete_function")
def get_a_current_trace(
  get: patching.Function, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
  """Nor does it hand one out, as it would for a SavedModel."""
  _watch(function)
  concrete = get(function, *args, **kwargs)
  try:
    _checked(concrete)
  except OutdatedTraceError:
    return _retraced(get, function, *args, **kwargs)
  return concrete
