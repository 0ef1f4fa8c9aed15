"""`ipu.ipu_compiler`: runs a function on the IPU, in graph mode."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.ipu import ipu_strategy
from ipu_tensorflow_addons.ipu_model.runtime import (
  placement,
  programs,
  system,
  tracing,
)


def compile(
  computation: Callable[..., Nest], inputs: Sequence[TensorLike] | None = None
) -> Nest:
  """Adds `computation(*inputs)` to the graph, on each replica of the IPU.

  A scope for the IPU may stand around this call, or inside the computation.

  Returns:
    The first replica's results, in a list unless they are nested. If it has no
    results, an operation that runs it.
  """
  arguments = tf.nest.map_structure(tf.convert_to_tensor, list(inputs or ()))
  for argument in tf.nest.flatten(arguments):
    programs.refuse_float64(argument, "input")
  if system.tracing.compiling:  # It is part of a program already.
    results = computation(*arguments)
    return _without_operations(results) or tf.group(results or [])

  traced = _Computation(computation, arguments)
  strategy = ipu_strategy.current()
  device = (
    placement.current_ipu()
    or traced.device
    or (strategy.ipu_device if strategy else None)
  )
  if device is None and not traced.is_empty:
    raise Exception(
      "The computation is not placed on an IPU device. Compile it inside "
      'ipu.scopes.ipu_scope("/device:IPU:0").'
    )
  *values, done = programs.call(traced.program, device or system.FIRST_IPU)
  if not values:
    return tf.group(done)
  return tf.nest.pack_sequence_as(traced.results, values)


class _Computation:
  """A computation that has been traced.

  Attributes:
    program: Returns its flat results, and then something to fetch.
    results: A nest like them.
    device: The IPU device on which it has put operations, if it has.
    is_empty: Whether it has made no operation that does anything.
  """

  def __init__(
    self, computation: Callable[..., Nest], arguments: Sequence[Nest]
  ) -> None:
    self._is_for_session = tracing.is_session_graph()
    with system.tracing_with(placed_on=None):
      self._body = programs.trace(lambda: self._trace(computation, arguments))
      self.device = system.tracing.placed_on
    has_variables = any(map(_is_variable, tf.nest.flatten(self.results)))
    self.program = programs.trace(self._call) if has_variables else self._body

  def _trace(
    self, computation: Callable[..., Nest], arguments: Sequence[Nest]
  ) -> list[tf.Tensor]:
    graph = tf.compat.v1.get_default_graph()
    if self._is_for_session:
      tracing.run_only_results(graph)
    returned = computation(*tf.nest.map_structure(_capture, arguments))
    ops = graph.get_operations()
    self.is_empty = all(op.type in ("NoOp", "Placeholder") for op in ops)
    candidates = [
      returned,
      *(returned if type(returned) in (list, tuple) else ()),
    ]
    if any(type(y).__name__.endswith("EstimatorSpec") for y in candidates):
      raise ValueError(
        "The computation's result contains an EstimatorSpec, which cannot be "
        "compiled. Return the tensors that are in it."
      )
    self.results = _without_operations(returned)
    values = [y for y in tf.nest.flatten(self.results) if not _is_variable(y)]
    tensors = [*map(tf.convert_to_tensor, values), tf.constant(0)]
    if self._is_for_session:
      operations = filter(_is_operation, tf.nest.flatten(returned))
      tracing.drop_unneeded([*tensors, *operations])
    return tensors

  def _call(self) -> list[tf.Tensor]:
    """Reads the variables among the results first, as XLA does."""
    flat = tf.nest.flatten(self.results)
    reads = [y.read_value() if _is_variable(y) else None for y in flat]
    tensors = iter(self._body())
    return [next(tensors) if y is None else y for y in [*reads, None]]


def _capture(tensor: tf.Tensor) -> tf.Tensor:
  """Returns an input as the function sees it. A constant stays one."""
  value = tf.get_static_value(tensor) if tensor.dtype.is_integer else None
  is_constant = value is not None and tracing.is_symbolic(tensor)
  return tf.constant(value) if is_constant else tensor


def _is_variable(value: Any) -> bool:
  return isinstance(value, tf.Variable)


def _is_operation(value: Any) -> bool:
  return isinstance(value, tf.Operation)


def _without_operations(results: Nest) -> Nest:
  """Returns flat results as a list without operations, and others as a nest."""
  if not tf.nest.is_nested(results):
    results = [results]
  results = tf.nest.map_structure(_after_assignment, results)
  is_sequence = isinstance(results, (list, tuple))
  if not is_sequence or any(map(tf.nest.is_nested, results)):
    return results
  return [y for y in results if y is not None and not _is_operation(y)]


def _after_assignment(value: Any) -> Any:
  """Reads what `assign` returns, which stands for the value after it."""
  return value.read_value() if hasattr(value, "_parent_op") else value
