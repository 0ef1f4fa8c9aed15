"""Runs a traced function on every replica."""

from __future__ import annotations

import uuid
from typing import Any, Callable, Sequence

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api
from tensorflow.python.eager import context
from tensorflow.python.ops import resource_variable_ops

from ipu_tensorflow_addons.ipu_model.runtime import lockstep, system


def trace_once(function: Callable[..., Any], *specs: Any) -> Any:
  """Returns a concrete function. Its variables are made as the caller's are.

  `tf.function` would trace a second time if any were made.
  """
  creators = tf.compat.v1.get_default_graph()._variable_creator_stack

  def traced(*arguments: Any) -> Any:
    graph = tf.compat.v1.get_default_graph()
    own, graph._variable_creator_stack = graph._variable_creator_stack, creators
    try:
      return function(*arguments)
    finally:
      graph._variable_creator_stack = own

  return tf.function(traced, autograph=False).get_concrete_function(*specs)


def with_autograph(function: Callable[..., Any]) -> Callable[..., Any]:
  """Returns a function whose `if` and `for` take tensors, as in tf.function."""
  enabled = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
  return api.tf_convert(function, enabled, user_requested=True)


def _library(concrete: Any) -> dict[str, Any]:
  functions = concrete.graph.as_graph_def().library.function
  return {function.signature.name: function for function in functions}


def depends_on_replica(concrete: Any) -> bool:
  """Whether a function exchanges values, or asks which replica it is."""
  return lockstep.has_markers(concrete.function_def, _library(concrete))


def _register(concrete: Any, functions: Sequence[Any]) -> None:
  # The rewritten functions refer to what the original keeps alive.
  graph = tf.compat.v1.get_default_graph()
  graph._replicated = [*getattr(graph, "_replicated", ()), concrete]
  with tf.init_scope():
    if tf.executing_eagerly():
      for function in functions:
        context.context().add_function_def(function)
    else:
      concrete.add_to_graph(tf.compat.v1.get_default_graph())
      definition = tf.compat.v1.GraphDef()
      definition.library.function.extend(functions)
      tf.graph_util.import_graph_def(definition)


def mark_as_seed(variable: tf.Variable) -> None:
  """Has each replica's copy of a `[key, counter]` give a stream of its own."""
  variable.handle._is_seed = True


def _own_copy(
  handle: tf.Tensor, replica: int, made: list[tf.Tensor]
) -> tf.Tensor:
  """Gives a replica a variable of its own. It shares memory until written."""
  if handle.dtype != tf.resource:
    return handle
  contents = resource_variable_ops.get_eager_safe_handle_data(handle)
  if contents is None or len(contents.shape_and_type) != 1:  # No variable.
    return handle
  (variable,) = contents.shape_and_type
  if variable.dtype == tf.variant.as_datatype_enum:
    return handle
  copy = tf.raw_ops.VarHandleOp(
    dtype=variable.dtype, shape=variable.shape, shared_name=uuid.uuid4().hex
  )
  value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=variable.dtype)
  if getattr(handle, "_is_seed", False):
    value += [0, replica << 20]
  tf.raw_ops.AssignVariableOp(resource=copy, value=value)
  made.append(copy)
  return copy


def call(concrete: Any, arguments: Sequence[Any]) -> list[Any]:
  """Inside a `tf.function`, calls `concrete` with each replica's arguments.

  Each replica starts from the variables' values, and the first one's remain.

  Returns:
    Each replica's results.
  """
  rewriter = lockstep.Rewriter(_library(concrete), len(arguments))
  name = rewriter.rewrite(concrete.function_def)
  _register(concrete, rewriter.made)

  inputs: list[tf.Tensor] = []
  copies: list[tf.Tensor] = []
  for replica, own in enumerate(arguments):
    inputs += tf.nest.flatten(own, expand_composites=True)
    inputs += [
      _own_copy(x, replica, copies) if replica else x
      for x in concrete.captured_inputs
    ]
  originals = concrete.outputs
  outputs = tf.raw_ops.StatefulPartitionedCall(
    args=inputs,
    Tout=[y.dtype for y in originals] * len(arguments),
    f=tf.compat.v1.NameAttrList(name=name),
  )
  for copy in copies:
    tf.raw_ops.DestroyResourceOp(resource=copy)

  remaining = iter(outputs if originals else ())

  def results() -> Any:
    tensors = iter(
      [tf.ensure_shape(next(remaining), y.shape) for y in originals]
    )
    return tf.nest.map_structure(
      lambda y: None if y is None else next(tensors),
      concrete.structured_outputs,
      expand_composites=True,
    )

  return [results() for _ in arguments]


def run(function: Callable[[], Any], device: str) -> Any:
  """Inside a `tf.function`, runs a program and returns its first replica's."""
  with system.tracing_with(compiling=True, device=device, last_shard=0):
    concrete = trace_once(function)
    count = system.replicas_of(system.tracing.last_shard + 1, device)
  for tensor in concrete.outputs:
    refuse_float64(tensor, "output")
  system.state.replicas = count
  if system.only_compiles():
    return system.zeros_for(concrete)
  results = concrete() if count == 1 else call(concrete, [()] * count)[0]
  return results if concrete.outputs else concrete.structured_outputs


def refuse_float64(value: Any, role: str) -> None:
  dtype = getattr(value, "dtype", None)
  if dtype is not None and getattr(dtype, "name", dtype) == "float64":
    raise TypeError(
      f"Unsupported data type for an IPU's {role}: float64. Cast it to float32."
    )
