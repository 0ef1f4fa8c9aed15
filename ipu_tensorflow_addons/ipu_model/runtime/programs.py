"""Traces a program for one replica, and runs it on all of them."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, ContextManager

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.native import library
from ipu_tensorflow_addons.compat import traces
from ipu_tensorflow_addons.ipu_model.runtime import (
  collectives,
  compiler,
  floats,
  system,
  tracing,
)


class Program:
  """A function that is traced once, and compiled for each configuration."""

  def __init__(
    self,
    function: Callable[..., Nest],
    device: str,
    scope: Callable[[], ContextManager[None]] = contextlib.nullcontext,
  ) -> None:
    """Takes any kind of function, its device, and what to trace it inside."""
    self._signature = getattr(function, "input_signature", None)
    function = tracing.python_form(function)

    def replica(*args: Any, **kwargs: Any) -> Nest:
      with scope():
        results = function(*args, **kwargs)
      return tf.nest.map_structure(
        lambda y: None if isinstance(y, tf.Operation) else y, results
      )

    self._python_replica = replica
    self._device = device
    # By the one option that tracing reads.
    self._traces: dict[int | None, Callable[..., Nest]] = {}
    self._generation: int | None = None
    self._replicas = 1

  def __call__(self, *args: Any, **kwargs: Any) -> Nest:
    """Runs every replica, and returns the first one's results."""
    if not tf.executing_eagerly():
      return self._add_to_graph(*args, **kwargs)
    if self._generation != system.state.generation:
      self._generation = system.state.generation
      self._compiled = tf.function(
        lambda *args, **kwargs: self._add_to_graph(*args, **kwargs),
        autograph=False,
      )
    # An empty outfeed reads this, and other programs may have run since.
    system.state.replicas = self._replicas
    return self._compiled(*args, **kwargs)

  def _add_to_graph(self, *args: Any, **kwargs: Any) -> Nest:
    key = system.option(collectives.BATCH_NORM_GROUP) or 1
    if key not in self._traces:
      self._traces[key] = tf.function(
        self._python_replica, self._signature, autograph=False
      )
    results = call(
      trace(lambda: self._traces[key](*args, **kwargs)), self._device
    )
    self._replicas = system.state.replicas
    return results


def trace(function: Callable[[], Nest]) -> tracing.ConcreteFunction:
  """Returns a function of no arguments as a program."""
  # The checks for floating-point exceptions cannot see inside a native kernel.
  traps = floats.Behaviour.in_force().traps
  forms = library.plain_forms() if traps else contextlib.nullcontext()
  with forms, system.tracing_with(compiling=True):
    program = tracing.trace_once(function)
  for tensor in program.outputs:
    refuse_float64(tensor, "output")
  return program


def call(program: tracing.ConcreteFunction, device: str) -> Nest:
  """Runs a program, or adds it to a graph, and returns the first's results.

  In a session's graph, it is compiled only when a session comes to run it.
  """
  if tracing.is_session_graph():
    op = tracing.call_with(program, program.captured_inputs)
    in_graph(op.graph)[op] = program, device
    return tracing.pack_results(program, op.outputs) if op.outputs else op
  if tf.executing_eagerly():
    return tracing.trace_once(lambda: call(program, device))()
  executable = compiler.Executable(program, device)
  traces.assume(_what_compiling_reads, "the IPU's configuration")
  if executable.is_random:
    traces.assume(_generation, "the IPU's seed")
  return run(program, executable)


def _what_compiling_reads() -> object:
  return (
    floats.Behaviour.in_force(),
    tuple(system.device_sizes()),
    system.instance(),
    system.option(collectives.BATCH_NORM_GROUP) or 1,
    system.restricted_connection(),
    system.state.attachment,
  )


def _generation() -> int:
  return system.state.generation


def run(
  program: tracing.ConcreteFunction, executable: compiler.Executable
) -> Nest:
  """Adds a run to a function, and returns the first replica's results."""
  system.state.replicas = executable.target.replicas
  if system.only_compiles():
    return tracing.zeros_like_results(program)
  if executable.is_unchanged:
    results = program()  # Unlike the executable, this has a gradient.
  else:
    outputs = list(map(_refuse_gradient, executable()[0]))
    results = tracing.pack_results(program, outputs)
  if not program.outputs:
    return program.structured_outputs
  return system.deliver(results)


def _refuse_gradient(output: tf.Tensor) -> tf.Tensor:
  message = (
    "This IPU program cannot be differentiated. Take gradients inside it."
  )
  return tf.raw_ops.PreventGradient(input=output, message=message)


def in_graph(
  graph: tf.Graph,
) -> dict[tf.Operation, tuple[tracing.ConcreteFunction, str]]:
  """Returns the calls of programs in a session's graph, with their devices."""
  return tracing.kept_on(graph, "_ipu_programs", {})


def refuse_float64(value: object, role: str) -> None:
  """Raises a TypeError if a program's "input" or "output" is float64."""
  dtype = getattr(value, "dtype", None)
  if dtype is not None and getattr(dtype, "name", dtype) == "float64":
    raise TypeError(
      f"Unsupported data type for {role}: float64. Cast it to float32."
    )
