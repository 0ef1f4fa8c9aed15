"""Traces functions for the engine, and finds its way around their graphs."""

from __future__ import annotations

import contextlib
import functools
from typing import (
  Any,
  Callable,
  Container,
  ContextManager,
  Iterable,
  Sequence,
  TypeVar,
)

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.compat import patching, tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import markers

# What `get_concrete_function` returns, which has no public name in 2.6.
ConcreteFunction = Any
_Value = TypeVar("_Value")

# These are stateful, but change nothing by running.
_READS = ("ReadVariableOp", "ResourceGather", "VarIsInitializedOp")


def is_session_graph() -> bool:
  """Returns whether operations go straight into a graph that a session runs."""
  return not (tf.executing_eagerly() or tf.inside_function())


def trace_once(function: Callable[..., Nest], *specs: Nest) -> ConcreteFunction:
  """Traces a function as if it were part of the caller's graph.

  It makes variables as the caller does, and shares the caller's collections. A
  plain `tf.function` would do neither, and might trace a second time.
  """
  caller = tf.compat.v1.get_default_graph()
  is_for_session = not tf.compat.v1.executing_eagerly_outside_functions()

  def traced(*arguments: Nest) -> Nest:
    graph = tf.compat.v1.get_default_graph()
    if is_for_session:
      graph._collections = caller._collections
    with contextlib.ExitStack() as scopes:
      own_creators = graph._variable_creator_stack
      scopes.callback(setattr, graph, "_variable_creator_stack", own_creators)
      graph._variable_creator_stack = caller._variable_creator_stack
      if not caller.building_function:
        scopes.enter_context(graph._variable_creator_scope(_lift_initial_value))
      results = function(*arguments)
    # A function runs its operations without being asked to.
    return tf.nest.map_structure(
      lambda y: None if isinstance(y, tf.Operation) else y, results
    )

  return tf.function(traced, autograph=False).get_concrete_function(*specs)


def _lift_initial_value(
  create: Callable[..., tf.Variable], **options: Any
) -> tf.Variable:
  """Makes a variable, even from a tensor of the function being traced."""
  options["caching_device"] = None  # The cache would be outside the function.
  value = options["initial_value"]
  if _is_in_a_function(value):
    options["initial_value"] = lambda: evaluated(value)
  return create(**options)


def evaluated(value: tf.Tensor) -> tf.Tensor:
  """Lifts a tensor that needs no argument of its function out of that."""

  def lift() -> tf.Tensor:
    graph = tf.compat.v1.get_default_graph()
    return tf_internals.lift_to_graph([value], graph)[value]

  if not _is_in_a_function(value):
    return value
  with tf.init_scope():
    return trace_once(lift)() if tf.executing_eagerly() else lift()


def is_symbolic(value: object) -> bool:
  """Returns whether something is a graph's tensor, and not an eager one."""
  return isinstance(value, tf.Tensor) and not hasattr(value, "numpy")


def _is_in_a_function(value: Any) -> bool:
  return is_symbolic(value) and value.graph.building_function


def autograph_enabled() -> ContextManager[None]:
  """Returns a scope in which Keras has AutoGraph convert users' functions."""
  ag_ctx = tf_internals.ag_ctx
  return ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)


def with_autograph(function: Callable[..., Any]) -> Callable[..., Any]:
  """Returns a function whose `if` and `for` take tensors, as in tf.function."""
  return tf_internals.autograph_api.tf_convert(
    function, autograph_enabled(), user_requested=True
  )


def like_its_caller(function: Callable[..., Any]) -> Callable[..., Any]:
  """Returns a function that has AutoGraph if the code being traced has it."""
  context = tf_internals.ag_ctx.control_status_ctx()
  return tf_internals.autograph_api.tf_convert(
    function, context, convert_by_default=False
  )


def python_form(function: Callable[..., Nest]) -> Callable[..., Nest]:
  """Returns the Python function of a `tf.function`, with its AutoGraph.

  That drops any `jit_compile`, since XLA on a CPU cannot run queues.
  """
  if hasattr(function, "graph"):  # It is a concrete function.
    return function
  python_function = getattr(function, "python_function", function)
  if not getattr(function, "_autograph", True):
    return python_function
  converted = with_autograph(python_function)

  # A method that has been traced before follows its caller's status.
  @functools.wraps(python_function, updated=())
  def call(*args: Any, **kwargs: Any) -> Nest:
    with autograph_enabled():
      return converted(*args, **kwargs)

  return call


def call_by_name(
  name: str, inputs: Sequence[tf.Tensor], dtypes: Sequence[tf.DType]
) -> tf.Operation:
  """Adds a call of a function that TensorFlow knows, given all its inputs."""
  outputs = tf.raw_ops.StatefulPartitionedCall(
    args=inputs, Tout=dtypes, f=tf.compat.v1.NameAttrList(name=name)
  )
  return outputs[0].op if dtypes else outputs


def call_with(
  concrete: ConcreteFunction, inputs: Sequence[tf.Tensor]
) -> tf.Operation:
  """Adds a call of `concrete`, given its arguments and then its captures."""
  concrete.add_to_graph(tf.compat.v1.get_default_graph())
  keep_alive(concrete)
  name = concrete.function_def.signature.name
  return call_by_name(name, inputs, [y.dtype for y in concrete.outputs])


def pack_results(
  concrete: ConcreteFunction, outputs: Sequence[tf.Tensor]
) -> Nest:
  """Gives flat outputs the shapes and the nest of a function's results."""
  for output, original in zip(outputs, concrete.outputs):
    output.set_shape(original.shape)
  tensors = iter(outputs)
  return tf.nest.map_structure(
    lambda original: None if original is None else next(tensors),
    concrete.structured_outputs,
    expand_composites=True,
  )


def zeros_like_results(concrete: ConcreteFunction) -> Nest:
  """Returns zeros in the form of a function's results."""

  def zeros_like(result: Any) -> Any:
    if not hasattr(result, "shape"):
      return result
    sizes = result.shape.as_list() if result.shape.rank else []
    return tf.zeros([size or 0 for size in sizes], result.dtype)

  return tf.nest.map_structure(zeros_like, concrete.structured_outputs)


def kept_on(owner: object, name: str, default: _Value) -> _Value:
  """Returns an attribute of a graph or a tensor, setting it if it is absent."""
  if not hasattr(owner, name):
    setattr(owner, name, default)
  return getattr(owner, name)


def keep_alive(value: object) -> None:
  """Keeps something for as long as the graphs that are being built."""
  is_for_session = not tf.compat.v1.executing_eagerly_outside_functions()
  for graph in graphs.enclosing():
    if graph.building_function or is_for_session:
      kept: list[object] = kept_on(graph, "_ipu_kept", [])
      kept.append(value)


def origin(tensor: tf.Tensor) -> tf.Tensor:
  """Returns the outer tensor that a function has captured as this one."""
  if is_symbolic(tensor) and tensor.op.type == "Placeholder":
    for outer, inner in getattr(tensor.graph, "captures", ()):
      if inner is tensor:
        return origin(outer)
  return tensor


def needed_by(
  roots: Iterable[tf.Operation], fed: Container[str] = ()
) -> set[tf.Operation]:
  """Returns some operations and all that they need, short of `fed` tensors."""
  pending, found = list(roots), set()
  while pending:
    op = pending.pop()
    if op not in found:
      found.add(op)
      pending += [tensor.op for tensor in op.inputs if tensor.name not in fed]
      pending += op.control_inputs
  return found


def run_only_results(graph: tf.Graph) -> None:
  """Notes that a function stands for part of a TensorFlow 1 graph.

  That runs only what its results need, where a `tf.function` runs every effect.
  """
  graph._ipu_runs_only_results = True


def runs_only_results(graph: tf.Graph) -> bool:
  return hasattr(graph, "_ipu_runs_only_results")


def drop_unneeded(results: Iterable[tf.Tensor | tf.Operation]) -> None:
  """Makes the function being traced skip what its results do not need."""
  graph = tf.compat.v1.get_default_graph()
  needed = needed_by(
    result if isinstance(result, tf.Operation) else result.op
    for result in results
  )
  unused: set[tf.Operation] = set()
  for op in graph.get_operations():
    is_effect = op.op_def.is_stateful and op.type not in _READS
    follows_one = any(tensor.op in unused for tensor in op.inputs)
    if op not in needed and (is_effect or follows_one):
      unused.add(op)
      markers.mark(op, markers.Kind.UNUSED)


def repeat(
  count: TensorLike, step: Callable[[tf.Tensor, Nest], Nest], state: Nest
) -> Nest:
  """Returns the state after `count` calls of `step(index, state)`, in order."""
  if isinstance(count, int) and count == 1:
    return step(tf.constant(0), state)
  return tf.while_loop(
    lambda index, _: index < count,
    lambda index, state: (index + 1, step(index, state)),
    (tf.constant(0), state),
    parallel_iterations=1,
  )[1]


def when(condition: tf.Tensor, act: Callable[[], Nest]) -> tf.Operation:
  """Returns an operation that has the effects of `act` if a condition holds."""

  def branch() -> tf.Tensor:
    done = [y for y in tf.nest.flatten(act()) if isinstance(y, tf.Operation)]
    with tf.control_dependencies(done):
      return tf.constant(0)

  return tf.group(tf.cond(condition, branch, lambda: tf.constant(0)))


@patching.changes("tf_internals.autograph_config.CONVERSION_RULES")
def keep_autograph_out_of_the_model() -> None:
  """AutoGraph leaves the SDK's modules alone, as parts of TensorFlow."""
  config = tf_internals.autograph_config
  rule = config.DoNotConvert("ipu_tensorflow_addons.ipu_model")
  tf_internals.autograph_config.CONVERSION_RULES = (
    rule,
    *config.CONVERSION_RULES,
  )
