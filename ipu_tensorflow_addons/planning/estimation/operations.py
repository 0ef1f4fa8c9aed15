"""Estimates the cycles and temporary memory of a graph's operations."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import layer_calls, tf_internals
from ipu_tensorflow_addons.planning import ipus
from ipu_tensorflow_addons.planning.estimation import products

# TensorFlow exports none of these classes.
FuncGraph = Any
FunctionName = Any  # The value of an attribute that names a function.
TensorRef = Any  # What `tensor.ref()` returns.

# These operations give another name or shape to their input of the same index.
_VIEWS = {
  "Bitcast",
  "EnsureShape",
  "ExpandDims",
  "Identity",
  "IdentityN",
  "PreventGradient",
  "Reshape",
  "Squeeze",
  "StopGradient",
}
_STORED = {"Placeholder", "ReadVariableOp"}
_SHAPES = {"Rank", "Shape", "ShapeN", "Size"}
# These touch only the part of their input that they return.
_SELECTIONS = {
  "GatherNd",
  "GatherV2",
  "ResourceGather",
  "ResourceGatherNd",
  "Slice",
  "StridedSlice",
}
_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
_LOOPS = {"StatelessWhile", "While"}
_BRANCHES = {"Case", "If", "StatelessCase", "StatelessIf"}
_OPAQUE = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}

UNKNOWN_SIZES = "sizes that depend on the data were taken from the inputs"
UNKNOWN_STEPS = "a loop of unknown length was counted once"
PYTHON_CODE = "Python code, which no IPU runs, was not counted"


@dataclasses.dataclass
class Cost:
  """The cost of some operations.

  Attributes:
    cycles: How long they take.
    flops: The arithmetic in their matrix products and convolutions.
    peak: The most bytes that they keep alive at once.
    guesses: A clause for each thing that had to be assumed.
  """

  cycles: float = 0
  flops: int = 0
  peak: int = 0
  guesses: set[str] = dataclasses.field(default_factory=set)


class _Value(NamedTuple):
  """What is known of a tensor.

  Attributes:
    elements: How many it has.
    is_constant: Whether the compiler would work it out.
    origin: The tensor that it is a view of, or itself.
  """

  elements: int
  is_constant: bool
  origin: tf.Tensor


def _known_elements(tensor: tf.Tensor) -> int:
  sizes = tensor.shape if tensor.shape.rank else ()
  return math.prod(size for size in sizes if size is not None)


def _is_handle(tensor: tf.Tensor) -> bool:
  return tensor.dtype in (tf.resource, tf.variant)


def _function(op: tf.Operation, attribute: FunctionName) -> FuncGraph:
  return op.graph._get_function(attribute.name).graph


class Estimator:
  """Estimates operations, and remembers the sizes of their results.

  Give it each operation after those that make its inputs.
  """

  def __init__(self, ipu: ipus.Ipu) -> None:
    self._ipu = ipu
    self._values: dict[TensorRef, _Value] = {}

  def _value(self, tensor: tf.Tensor) -> _Value:
    default = _Value(_known_elements(tensor), False, tensor)
    return self._values.get(tensor.ref(), default)

  def _elements(self, tensor: tf.Tensor) -> int:
    return self._value(tensor).elements

  def size(self, tensor: tf.Tensor) -> int:
    """Returns a tensor's bytes."""
    return (
      0 if _is_handle(tensor) else self._elements(tensor) * tensor.dtype.size
    )

  def _guess_elements(self, op: tf.Operation, tensor: tf.Tensor) -> int:
    """Returns a result's elements, with unknown axes as long as the inputs'."""
    known = _known_elements(tensor)
    if tensor.shape.is_fully_defined() or _is_handle(tensor):
      return known
    unknown = [
      self._elements(x) // max(_known_elements(x), 1)
      for x in op.inputs
      if not x.shape.is_fully_defined()
    ]
    if unknown:
      return known * max(unknown)
    return max([known, *map(self._elements, op.inputs)])

  def _record_outputs(self, op: tf.Operation) -> None:
    inputs = [self._value(tensor) for tensor in op.inputs]
    is_constant = op.type in _SHAPES or (
      not (op.type in _STORED or op.op_def.is_stateful)
      and all(value.is_constant for value in inputs)
    )
    for index, tensor in enumerate(op.outputs):
      if op.type in _VIEWS:
        value = inputs[index]
        if tensor.shape.is_fully_defined():
          value = value._replace(elements=_known_elements(tensor))
      else:
        value = _Value(self._guess_elements(op, tensor), is_constant, tensor)
      self._values[tensor.ref()] = value

  def _bind(self, graph: FuncGraph, arguments: Sequence[tf.Tensor]) -> None:
    """Gives a function's parameters what is known of its arguments."""
    for parameter, argument in zip(graph.inputs, arguments):
      self._values[parameter.ref()] = self._value(argument)

  def _graph_cost(self, graph: FuncGraph) -> Cost:
    needed = layer_calls.ancestors(
      (y.op for y in graph.outputs), known={x.op for x in graph.inputs}
    )
    operations = [op for op in graph.get_operations() if op in needed]
    return self.cost(operations, graph.outputs)

  def _call_cost(
    self, op: tf.Operation, name: FunctionName, arguments: Sequence[tf.Tensor]
  ) -> Cost:
    graph = _function(op, name)
    self._bind(graph, arguments)
    cost = self._graph_cost(graph)
    for result, inner in zip(op.outputs, graph.outputs):
      self._values[result.ref()] = self._value(inner)._replace(origin=result)
    return cost

  def _constant_scalar(self, tensor: tf.Tensor) -> float | None:
    value = tf_internals.smart_cond.smart_constant_value(
      self._value(tensor).origin
    )
    return None if value is None or tensor.shape.rank else float(value)

  def _loop_steps(self, loop: tf.Operation) -> int | None:
    """Returns a loop's steps, if its condition has `counter < limit`."""
    condition = _function(loop, loop.get_attr("cond"))
    self._bind(condition, loop.inputs)
    self._graph_cost(condition)
    bounds = []
    for op in condition.get_operations():
      if op.type in ("Less", "LessEqual"):
        start, limit = map(self._constant_scalar, op.inputs)
        if start is not None and limit is not None and limit >= start:
          bounds.append(math.ceil(limit - start) + (op.type == "LessEqual"))
    return min(bounds, default=None)

  def _loop_cost(self, op: tf.Operation) -> Cost:
    steps, body = self._loop_steps(op), _function(op, op.get_attr("body"))
    for parameter, first in zip(body.inputs, op.inputs):
      self._values[parameter.ref()] = _Value(
        self._elements(first), False, parameter
      )
    cost = self._graph_cost(body)
    for result, first in zip(op.outputs, op.inputs):
      self._values[result.ref()] = _Value(self._elements(first), False, result)
    if steps is None:
      return dataclasses.replace(cost, guesses=cost.guesses | {UNKNOWN_STEPS})
    return dataclasses.replace(
      cost, cycles=cost.cycles * steps, flops=cost.flops * steps
    )

  def _branch_cost(self, op: tf.Operation) -> Cost:
    """Returns the cost of the slowest branch, with the largest peak of any."""
    names = (
      op.get_attr("branches")
      if op.type.endswith("Case")
      else [op.get_attr("then_branch"), op.get_attr("else_branch")]
    )
    costs = [self._call_cost(op, name, op.inputs[1:]) for name in names]
    slowest = max(costs, key=lambda cost: cost.cycles)
    return dataclasses.replace(slowest, peak=max(cost.peak for cost in costs))

  def _results(self, op: tf.Operation) -> list[tf.Tensor]:
    # The others are statistics for training.
    is_batch_norm = op.type.startswith("FusedBatchNorm")
    return list(op.outputs[:1] if is_batch_norm else op.outputs)

  def _is_free(self, op: tf.Operation) -> bool:
    return (op.type in _VIEWS or op.type in _STORED) or all(
      self._value(tensor).is_constant for tensor in op.outputs
    )

  def _kernel_cost(self, op: tf.Operation) -> Cost:
    """Returns a plain operation's cost: a sync, an exchange and compute."""
    self._record_outputs(op)
    if self._is_free(op):
      return Cost()
    results, flops = self._results(op), products.flops(op, self._elements)
    operands = [] if op.type in _SELECTIONS else op.inputs
    sizes = [self.size(tensor) for tensor in (*operands, *results)]
    cost = Cost(flops=flops, peak=sum(map(self.size, results)))
    moved = sum(sizes) if flops else max(sizes)
    cost.cycles = ipus.SYNC_CYCLES + moved / (
      ipus.TILES * ipus.EXCHANGE_BYTES_PER_TILE
    )
    if flops:
      is_half = op.inputs[1].dtype.size <= 2
      rate = self._ipu.half_flops if is_half else self._ipu.single_flops
      cost.cycles += flops / rate * self._ipu.clock
    if op.type in _OPAQUE:
      cost.guesses.add(PYTHON_CODE)
    elif not all(x.shape.is_fully_defined() for x in results):
      cost.guesses.add(UNKNOWN_SIZES)
    return cost

  def _operation_cost(self, op: tf.Operation) -> Cost:
    if op.type in _CALLS:
      return self._call_cost(op, op.get_attr("f"), op.inputs)
    if op.type in _LOOPS:
      return self._loop_cost(op)
    return (
      self._branch_cost(op) if op.type in _BRANCHES else self._kernel_cost(op)
    )

  def cost(
    self, operations: Sequence[tf.Operation], outputs: Sequence[tf.Tensor]
  ) -> Cost:
    """Returns the cost of operations in turn. Their inputs take no memory."""
    costs = [self._operation_cost(op) for op in operations]
    last_use = {
      self._value(tensor).origin.ref(): step
      for step, tensors in enumerate(
        [*(op.inputs for op in operations), outputs]
      )
      for tensor in tensors
    }
    total, alive = Cost(), 0
    freed = [0] * (len(operations) + 1)
    for step, (op, cost) in enumerate(zip(operations, costs)):
      total.cycles += cost.cycles
      total.flops += cost.flops
      total.guesses |= cost.guesses
      total.peak = max(total.peak, alive + cost.peak)
      if cost.cycles:  # A free operation makes no tensor of its own.
        for tensor in self._results(op):
          alive += self.size(tensor)
          freed[last_use.get(tensor.ref(), step)] += self.size(tensor)
      alive -= freed[step]
    return total
