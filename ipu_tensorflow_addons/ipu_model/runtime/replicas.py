"""Traces a function once, and runs it on every replica."""

from __future__ import annotations

import uuid
from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import KERAS_3, patching, tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import lockstep, system

# What `get_concrete_function` returns, which has no public name in 2.6.
ConcreteFunction = Any

# How far apart the counters of the replicas' random generators start.
_SEED_COUNTER_STRIDE = 2**20


def run(function: Callable[[], Nest], device: str) -> Nest:
  """Inside a `tf.function`, runs a program on as many replicas as fit.

  Returns:
    The first replica's results, or zeros if programs are only compiled.
  """
  with system.tracing_with(compiling=True, device=device, last_shard=0):
    concrete = trace_once(function)
    count = system.replicas_of(system.tracing.last_shard + 1, device)
  for tensor in concrete.outputs:
    refuse_float64(tensor, "output")
  system.state.replicas = count
  if system.only_compiles():
    return _zeros_for(concrete)
  results = concrete() if count == 1 else call(concrete, [()] * count)[0]
  if not concrete.outputs:
    return concrete.structured_outputs
  return system.deliver(results)


def call(concrete: ConcreteFunction, arguments: Sequence[Nest]) -> list[Nest]:
  """Inside a `tf.function`, calls `concrete` with each replica's arguments.

  Each replica starts from the variables' values, and the first one's remain.

  Returns:
    Each replica's results.
  """
  count = len(arguments)
  rewriter = lockstep.Rewriter(_library(concrete), count)
  name = rewriter.rewrite(concrete.function_def)
  _register(concrete, rewriter.new_functions)

  inputs: list[tf.Tensor] = []
  variable_copies: list[tf.Tensor] = []
  for replica, own_arguments in enumerate(arguments):
    inputs += tf.nest.flatten(own_arguments, expand_composites=True)
    for captured in concrete.captured_inputs:
      spec = _variable_spec(captured) if replica > 0 else None
      if spec is not None:
        captured = _copy_variable(captured, spec, replica)
        variable_copies.append(captured)
      inputs.append(captured)
  outputs = tf.raw_ops.StatefulPartitionedCall(
    args=inputs,
    Tout=[y.dtype for y in concrete.outputs] * count,
    f=tf.compat.v1.NameAttrList(name=name),
  )
  for copy in variable_copies:
    tf.raw_ops.DestroyResourceOp(resource=copy)

  each = len(concrete.outputs)
  if not each:
    outputs = []  # The call has returned its operation.
  return [
    _pack_results(concrete, outputs[replica * each : (replica + 1) * each])
    for replica in range(count)
  ]


def trace_once(function: Callable[..., Nest], *specs: Nest) -> ConcreteFunction:
  """Returns a concrete function. Its variables are made as the caller's are.

  A plain `tf.function` would trace a second time if any were made.
  """
  callers_creators = tf.compat.v1.get_default_graph()._variable_creator_stack

  def traced(*arguments: Nest) -> Nest:
    graph = tf.compat.v1.get_default_graph()
    own_creators = graph._variable_creator_stack
    graph._variable_creator_stack = callers_creators
    try:
      return function(*arguments)
    finally:
      graph._variable_creator_stack = own_creators

  return tf.function(traced, autograph=False).get_concrete_function(*specs)


def with_autograph(function: Callable[..., Any]) -> Callable[..., Any]:
  """Returns a function whose `if` and `for` take tensors, as in tf.function."""
  ag_ctx = tf_internals.ag_ctx
  enabled = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
  return tf_internals.autograph_api.tf_convert(
    function, enabled, user_requested=True
  )


def depends_on_replica(concrete: ConcreteFunction) -> bool:
  """Returns whether a function exchanges values, or asks for its index."""
  return lockstep.has_markers(concrete.function_def, _library(concrete))


def refuse_float64(value: object, role: str) -> None:
  """Raises a TypeError if a program's "input" or "output" is float64."""
  dtype = getattr(value, "dtype", None)
  if dtype is not None and getattr(dtype, "name", dtype) == "float64":
    raise TypeError(
      f"Unsupported data type for an IPU's {role}: float64. Cast it to float32."
    )


@patching.wraps("keras.random.SeedGenerator.next", when=KERAS_3)
def give_each_replica_its_own_seeds(
  next_seed: patching.Function, generator: Any, *args: Any, **kwargs: Any
) -> tf.Tensor:
  """Keras 3 keeps seeds in a variable, whose copies must differ by replica."""
  state = generator.state.value
  if isinstance(state, tf.Variable):
    state.handle._is_seed = True
  return next_seed(generator, *args, **kwargs)


def _library(concrete: ConcreteFunction) -> lockstep.Library:
  functions = concrete.graph.as_graph_def().library.function
  return {function.signature.name: function for function in functions}


def _register(
  concrete: ConcreteFunction, functions: Sequence[tf_internals.FunctionDef]
) -> None:
  """Makes the rewritten forms of `concrete` known to TensorFlow by name."""
  # The rewritten functions refer to what the original keeps alive.
  graph = tf.compat.v1.get_default_graph()
  graph._replicated = [*getattr(graph, "_replicated", ()), concrete]
  with tf.init_scope():
    if tf.executing_eagerly():
      for function in functions:
        tf_internals.eager_context.context().add_function_def(function)
    else:
      concrete.add_to_graph(tf.compat.v1.get_default_graph())
      definition = tf.compat.v1.GraphDef()
      definition.library.function.extend(functions)
      tf.graph_util.import_graph_def(definition)


def _variable_spec(tensor: tf.Tensor) -> tf.TensorSpec | None:
  """Returns a variable's shape and dtype, or None unless given its handle."""
  if tensor.dtype != tf.resource:
    return None
  data = tf_internals.resource_variable_ops.get_eager_safe_handle_data(tensor)
  if data is None or len(data.shape_and_type) != 1:
    return None
  (contents,) = data.shape_and_type
  if contents.dtype == tf.variant.as_datatype_enum:
    return None
  return tf.TensorSpec(tf.TensorShape(contents.shape), contents.dtype)


def _copy_variable(
  handle: tf.Tensor, spec: tf.TensorSpec, replica: int
) -> tf.Tensor:
  """Returns a replica's own variable, which shares memory until written."""
  copy = tf.raw_ops.VarHandleOp(
    dtype=spec.dtype, shape=spec.shape, shared_name=uuid.uuid4().hex
  )
  value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=spec.dtype)
  if getattr(handle, "_is_seed", False):  # It holds `[key, counter]`.
    value += [0, replica * _SEED_COUNTER_STRIDE]
  tf.raw_ops.AssignVariableOp(resource=copy, value=value)
  return copy


def _pack_results(
  concrete: ConcreteFunction, outputs: Sequence[tf.Tensor]
) -> Nest:
  """Gives one replica's flat outputs the shapes and nest of the original's."""
  shapes = [original.shape for original in concrete.outputs]
  tensors = map(tf.ensure_shape, outputs, shapes)
  return tf.nest.map_structure(
    lambda original: None if original is None else next(tensors),
    concrete.structured_outputs,
    expand_composites=True,
  )


def _zeros_for(concrete: ConcreteFunction) -> Nest:
  """Returns zeros in the form of a concrete function's results."""

  def zeros_like(result: Any) -> Any:
    if not hasattr(result, "shape"):
      return result
    return tf.zeros([size or 0 for size in result.shape], result.dtype)

  return tf.nest.map_structure(zeros_like, concrete.structured_outputs)
