"""Compiles the IPU's part of a graph when a TensorFlow 1 session first runs it.

That part is each program that the fetches need, and each run of *loose*
operations: those that are placed on an IPU outside any program. A graph cannot
be changed once a session has seen it. So the compiled forms are added beside
the originals, with copies of whatever follows them, and those are run instead.
"""

from __future__ import annotations

import collections
import threading
from typing import Any, Callable, Iterable, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import patching
from ipu_tensorflow_addons.ipu_model.runtime import (
  compiler,
  errors,
  floats,
  kernels,
  library,
  markers,
  placement,
  programs,
  randomness,
  replica_variables,
  sharding,
  system,
  tracing,
  variables,
)

# These stay on the host, wherever they are placed.
_HOST_OPS = ("Iterator", "Placeholder", "Restore", "Save", "Var", "Xla")
_PRE_COMPILE = 3  # The value of that DeviceConnectionType.

_lock = threading.RLock()


class _Run(NamedTuple):
  """What a session runs in place of what it was asked to.

  Attributes:
    targets: The operations.
    fetches: The tensors.
    assigned: The variables that the host writes.
  """

  targets: list[tf.Operation]
  fetches: list[tf.Tensor]
  assigned: list[tf.Tensor]


class _Substitution:
  """Knows what has taken the place of a graph's tensors and operations."""

  def __init__(self, fed: set[str], outer: _Substitution | None = None) -> None:
    self._fed = fed
    self._tensors: dict[str, tf.Tensor] = dict(outer._tensors) if outer else {}
    self._ops: dict[tf.Operation, tf.Operation] = {}

  def tensor(self, tensor: tf.Tensor) -> tf.Tensor:
    return self._tensors.get(tensor.name, tensor)

  def op(self, op: tf.Operation) -> tf.Operation:
    return self._ops.get(op, op)

  def affects(self, op: tf.Operation) -> bool:
    return any(tensor.name in self._tensors for tensor in op.inputs) or any(
      other in self._ops for other in op.control_inputs
    )

  def add(
    self,
    ops: Iterable[tf.Operation],
    new_op: tf.Operation,
    tensors: Iterable[tf.Tensor],
    new_tensors: Iterable[tf.Tensor],
  ) -> None:
    self._ops.update(dict.fromkeys(ops, new_op))
    for tensor, new in zip(tensors, new_tensors):
      if tensor.name not in self._fed:
        self._tensors[tensor.name] = new

  def copy(self, op: tf.Operation) -> None:
    """Copies an operation, whose inputs have had their turn, to this graph."""
    graph = tf.compat.v1.get_default_graph()
    inputs = [op.inputs[0] if _closes_a_loop(x) else x for x in op.inputs]
    awaited = [y for y in map(self.op, op.control_inputs) if y.graph is graph]
    attributes = {k: v for k, v in op.node_def.attr.items() if k != "_class"}
    if "frame_name" in attributes:  # The copy is a loop of its own.
      attributes["frame_name"].s += b"_copy"
    with tf.control_dependencies(awaited), tf.device(op.node_def.device):
      new = graph._create_op_internal(
        op.type, list(map(self.tensor, inputs)), attrs=attributes
      )
    for output, original in zip(new.outputs, op.outputs):
      output.set_shape(original.shape)
    self.add([op], new, op.outputs, new.outputs)

  def close_loops(self) -> None:
    """Gives the copies of TensorFlow 1's loops their edges to the start."""
    for op, new in self._ops.items():
      for index, tensor in enumerate(op.inputs):
        if _closes_a_loop(tensor):
          new._update_input(index, self.tensor(tensor))


class _Planner:
  """Works out one `_Run`, and adds to the graph what that needs."""

  def __init__(
    self,
    graph: tf.Graph,
    targets: Sequence[tf.Operation],
    fetches: Sequence[tf.Tensor],
    fed: set[str],
  ) -> None:
    self._graph, self._fed = graph, fed
    self._targets, self._fetches = targets, fetches
    roots = [*targets, *(y.op for y in fetches if y.name not in fed)]
    self._needed = _in_order(tracing.needed_by(roots, fed))
    self._programs = programs.in_graph(graph)
    self._new = _Substitution(fed)
    keys = tf.compat.v1.GraphKeys
    known = [
      *graph.get_collection(keys.GLOBAL_VARIABLES),
      *graph.get_collection(keys.LOCAL_VARIABLES),
    ]
    # The host runs these, so that every replica starts from one value.
    self._initializers = {variable.initializer for variable in known}

  def plan(self) -> _Run:
    segments = [
      (
        device if device and any(map(_is_changed_by_compiling, ops)) else "",
        ops,
      )
      for device, ops in self._segments()
    ]
    has_programs = any(op in self._programs for op in self._needed)
    if has_programs or any(device for device, _ in segments):
      for device, ops in segments:
        if device:
          self._compile_loose(ops, device)
        else:
          self._follow(ops)
      self._new.close_loops()
    return _Run(
      list(map(self._new.op, self._targets)),
      list(map(self._new.tensor, self._fetches)),
      [op.inputs[0] for op in self._needed if op.type == "AssignVariableOp"],
    )

  def _loose_device(self, op: tf.Operation) -> str:
    """Returns the IPU device of a loose operation, and "" for any other."""
    device = placement.ipu_of(op)
    tensors = [*op.inputs, *op.outputs]
    is_for_host = (
      op.type.startswith(_HOST_OPS)
      and markers.ATTRIBUTE not in op.node_def.attr
    ) or any(tensor.dtype._is_ref_dtype for tensor in tensors)
    if (
      not device
      or is_for_host
      or op in self._programs
      or op in self._initializers
    ):
      return ""
    if op._control_flow_context is None:
      return (
        f"/device:IPU:{tf.DeviceSpec.from_string(device).device_index or 0}"
      )
    if markers.ATTRIBUTE in op.node_def.attr:
      raise errors.unimplemented(
        f"The IPU model cannot compile {op.name}, in a loop or branch of "
        "TensorFlow 1's. Put that in a function for ipu_compiler.compile."
      )
    return ""

  def _segments(self) -> list[tuple[str, list[tf.Operation]]]:
    """Splits the operations into the fewest runs that keep to one device."""
    devices = {op: self._loose_device(op) for op in self._needed}
    # How many times the work returns to an IPU after each operation.
    depths: dict[tf.Operation, int] = collections.defaultdict(int)
    for op in reversed(self._needed):
      for earlier in [*(x.op for x in op.inputs), *op.control_inputs]:
        is_return = bool(devices[op]) and devices.get(earlier) != devices[op]
        depths[earlier] = max(depths[earlier], depths[op] + is_return)
    segments = collections.defaultdict(list)
    for op in self._needed:
      segments[-depths[op], not devices[op], devices[op]].append(op)
    return [(key[-1], segments[key]) for key in sorted(segments)]

  def _follow(self, ops: Sequence[tf.Operation]) -> None:
    """Compiles the programs among these, and copies what follows a change."""
    for op in ops:
      if op in self._programs:
        self._compile_program(op)
      # A loop or branch of TensorFlow 1's can only be copied whole.
      elif _is_in_control_flow(op) or self._new.affects(op):
        self._new.copy(op)

  def _compile_program(self, op: tf.Operation) -> None:
    program, device = self._programs[op]
    if self._new.affects(op):  # It takes the results of another.
      original, inputs = program, list(map(self._new.tensor, op.inputs))
      program = programs.trace(
        lambda: tracing.call_with(original, inputs).outputs
      )
    outputs, done = self._call(program, device, op.control_inputs)
    self._new.add([op], done, op.outputs, outputs)

  def _compile_loose(self, ops: Sequence[tf.Operation], device: str) -> None:
    members = set(ops)
    others = [op for op in self._needed if op not in members]
    used = [*self._fetches, *(x for op in others for x in op.inputs)]
    results = list({y.name: y for y in used if y.op in members}.values())

    def function() -> list[tf.Tensor]:
      tf.compat.v1.get_default_graph()._ipu_copied_from = self._graph
      inner = _Substitution(self._fed, self._new)
      for op in ops:
        inner.copy(op)
      return list(map(inner.tensor, results))

    awaited = {x for op in ops for x in op.control_inputs} - members
    outputs, done = self._call(tracing.trace_once(function), device, awaited)
    self._new.add(ops, done, results, outputs)

  def _call(
    self,
    program: tracing.ConcreteFunction,
    device: str,
    awaited: Iterable[tf.Operation],
  ) -> tuple[list[tf.Tensor], tf.Operation]:
    """Returns the outputs of a program's compiled form, and its operation."""
    executables = _cache(self._graph, "_ipu_executables")
    if program not in executables:
      executables[program] = compiler.Executable(program, device)

    def function() -> list[tf.Tensor]:
      results = programs.run(program, executables[program])
      flat = tf.nest.flatten(results, expand_composites=True)
      return [y for y in flat if y is not None]

    call = tracing.trace_once(function)
    with tf.control_dependencies(list(map(self._new.op, awaited))):
      op = tracing.call_with(call, call.captured_inputs)
    return op.outputs, op


def _in_order(ops: set[tf.Operation]) -> list[tf.Operation]:
  """Sorts operations as they were made, but each after those that it needs.

  A loop and its gradient give new inputs to operations that are already there.
  """
  ordered: dict[tf.Operation, None] = {}
  pending = sorted(ops, key=lambda op: op._id, reverse=True)
  while pending:
    op = pending[-1]
    earlier = [x.op for x in op.inputs if not _closes_a_loop(x)]
    missing = [
      x for x in [*earlier, *op.control_inputs] if x in ops and x not in ordered
    ]
    if missing:
      pending += missing
    else:
      ordered[pending.pop()] = None
  return list(ordered)


def _is_in_control_flow(op: tf.Operation) -> bool:
  context = op._control_flow_context
  return bool(context) and not context.IsXLAContext()


def _closes_a_loop(tensor: tf.Tensor) -> bool:
  return tensor.op.type == "NextIteration"


def _is_changed_by_compiling(op: tf.Operation) -> bool:
  """Returns whether a loose operation may not be right as it stands."""
  node = op.node_def
  return (
    markers.ATTRIBUTE in node.attr
    or library.is_control_flow(node)
    or kernels.may_be_missing(node)
    or any(x.dtype == tf.float16 for x in [*op.inputs, *op.outputs])
    or sharding.ATTRIBUTE in node.attr
    or randomness.is_sampler(node)
    or (randomness.is_random(node) and system.state.seed is not None)
    or system.option("device_connection.type") == _PRE_COMPILE
    or floats.Behaviour.in_force().traps
  )


def _cache(graph: tf.Graph, name: str) -> dict[Any, Any]:
  """Returns a dictionary that lasts until the configuration changes."""
  generation, cache = getattr(graph, name, (None, {}))
  if generation != system.state.generation:
    cache = {}
    setattr(graph, name, (system.state.generation, cache))
  return cache


def _prepare(
  graph: tf.Graph,
  targets: Sequence[tf.Operation],
  fetches: Sequence[tf.Tensor],
  fed: set[str],
) -> _Run:
  runs = _cache(graph, "_ipu_runs")
  key = (tuple(x.name for x in [*targets, *fetches]), frozenset(fed))
  if key not in runs:
    was_finalized, graph._finalized = graph.finalized, False
    try:
      with graph.as_default(), tf.device(None), tf.control_dependencies(None):
        runs[key] = _Planner(graph, targets, fetches, fed).plan()
    finally:
      graph._finalized = was_finalized
  return runs[key]


def _uses_ipus(graph: tf.Graph) -> bool:
  return bool(
    placement.has_ipu_operations(graph)
    or programs.in_graph(graph)
    or variables.initializers(graph)
  )


@patching.wraps("tf_internals.session.BaseSession._do_run")
def compile_programs_when_they_run(
  do_run: patching.Function,
  session: tf.compat.v1.Session,
  handle: str | None,
  targets: Sequence[tf.Operation],
  fetches: Sequence[tf.Tensor],
  feeds: dict[Any, Any],
  *options: Any,
) -> list[Any]:
  """An IPU's program is compiled when it first runs, not as it is traced."""

  def run_now(ops: Sequence[tf.Operation]) -> None:
    if ops:
      do_run(session, None, ops, [], {}, None, None)

  graph = session.graph
  with errors.untagging():
    if not _uses_ipus(graph):
      return do_run(session, handle, targets, fetches, feeds, *options)
    if handle:
      raise errors.unimplemented("The IPU model has no partial_run. Use `run`.")
    with _lock:
      run = _prepare(graph, targets, fetches, {x.deref().name for x in feeds})
      initializers = variables.initializers(graph)
      run_now(initializers[getattr(session, "_ipu_initialized", 0) :])
      session._ipu_initialized = len(initializers)
    values = do_run(session, None, run.targets, run.fetches, feeds, *options)
    flags = [f for x in run.assigned for f in replica_variables.flags_of(x)]
    run_now([flag.initializer for flag in flags])
    return values


@patching.wraps("tf_internals.session.BaseSession.make_callable")
def compile_the_programs_of_callables(
  make_callable: patching.Function,
  session: tf.compat.v1.Session,
  fetches: Any,
  feed_list: Sequence[Any] | None = None,
  accept_options: bool = False,
) -> Callable[..., Any]:
  """A session's callable would go round the compiling of IPU programs."""
  if not _uses_ipus(session.graph):
    return make_callable(session, fetches, feed_list, accept_options)
  return lambda *values, **options: session.run(
    fetches, dict(zip(feed_list or (), values)), **options
  )


@patching.wraps("tf_internals.session.BaseSession._make_callable_from_options")
def compile_the_programs_of_keras_functions(
  make_callable: patching.Function, session: tf.compat.v1.Session, options: Any
) -> Callable[..., Any]:
  """Without eager execution, Keras would go round that compiling too."""
  if not _uses_ipus(session.graph):
    return make_callable(session, options)

  def run(*values: Any, run_metadata: Any = None) -> list[Any]:
    feeds = dict(zip(options.feed, values))
    sources = {x.to_tensor: x.from_tensor for x in options.tensor_connection}
    feeds.update(session.run(sources, feeds))
    fetches = (list(options.fetch), list(options.target))
    return session.run(fetches, feeds, options.run_options, run_metadata)[0]

  return run


@patching.wraps("tf_internals.control_flow_util.EnableControlFlowV2")
def use_functional_control_flow(
  is_enabled: patching.Function, graph: tf.Graph
) -> bool:
  """A loop or a branch on an IPU is one operation, which can be compiled."""
  return bool(is_enabled(graph) or placement.current_ipu())
