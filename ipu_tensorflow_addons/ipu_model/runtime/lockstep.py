"""Rewrites a TensorFlow function so that it runs as several replicas.

The new function has a copy of each argument, node and result for each replica.
A cross-replica operation is traced as a marker, which is an identity until this
rewrite joins its copies. A loop, branch or call with such an operation inside
stays one shared node, whose own functions are rewritten, so that the replicas
go through it together.

In a FunctionDef, a node's input is `argument`, `node:output:index`, or `^node`
for a control dependency.
"""

from __future__ import annotations

import itertools
import re
from typing import Iterator, Mapping

import tensorflow as tf

from ipu_tensorflow_addons.compat.tf_internals import FunctionDef, NodeDef

# The functions that a function may call, by name.
Library = Mapping[str, FunctionDef]

_MARKER_PREFIX = "ipu_model_"
_INDEX_MARKER = "ipu_model_replica_index"
_SUM_MARKER = re.compile(r"ipu_model_sum_of_(\d+)_replicas")

# The replicas share queues with the host, and take turns at them.
_QUEUE_OPS = (
  "IteratorGetNext",
  "IteratorGetNextAsOptional",
  "PyFunc",
  "EagerPyFunc",
)
# Hints about the original's arguments, results and neighbours.
_STALE_ATTRIBUTES = (
  "_XlaMustCompile",
  "_class",
  "_input_shapes",
  "_num_original_outputs",
  "_output_shapes",
  "_read_only_resource_inputs",
)
# Lists with an entry for each input or output of a loop, branch or call.
_PER_TENSOR_ATTRIBUTES = {"T", "Tin", "Tout", "output_shapes"}

_serial_numbers = itertools.count()


def mark_sum(value: tf.Tensor, group_size: int | None) -> tf.Tensor:
  """Returns a marker for the sum over a group of replicas, or over all."""
  name = f"ipu_model_sum_of_{group_size or 0}_replicas"
  return tf.raw_ops.Snapshot(input=value, name=name)


def mark_replica_index() -> tf.Tensor:
  """Returns a marker for the replica's index. It is 0 until it is rewritten."""
  return tf.raw_ops.Snapshot(input=tf.constant(0), name=_INDEX_MARKER)


def has_markers(function: FunctionDef, library: Library) -> bool:
  """Returns whether a function, or any that it calls, has a marker."""
  return any(map(_is_marker, _all_nodes(function, library)))


class Rewriter:
  """Rewrites functions for a number of replicas.

  Attributes:
    new_functions: Those made so far, each after the ones that it calls.
  """

  def __init__(self, library: Library, replicas: int) -> None:
    self._library = library
    self._replicas = range(replicas)
    self.new_functions: list[FunctionDef] = []

  def rewrite(self, function: FunctionDef, is_condition: bool = False) -> str:
    """Adds a function's replicated form to `new_functions`.

    Args:
      function: The original.
      is_condition: Whether it is a loop's condition, which must have one result
        and so keeps only the first replica's.

    Returns:
      The new function's name.
    """
    new, signature = FunctionDef(), function.signature
    new.signature.name = f"{signature.name}_replicated_{next(_serial_numbers)}"
    new.signature.is_stateful = True
    shared = {node.name for node in function.node_def if self._is_shared(node)}
    names = _Names(function, self._replicas, shared)

    for replica in self._replicas:
      for argument in signature.input_arg:
        new.signature.input_arg.add(
          name=names.copy(argument.name, replica), type=argument.type
        )

    for replica in self._replicas[:1] if is_condition else self._replicas:
      for result in signature.output_arg:
        name = f"result_{len(new.ret)}"
        new.signature.output_arg.add(name=name, type=result.type)
        new.ret[name] = names.tensor(function.ret[result.name], replica)

    for node in function.node_def:
      if node.name in shared:
        new.node_def.append(self._shared_node(node, names))
      else:
        for replica in self._replicas:
          new.node_def.append(self._replica_node(node, replica, names))

    for node_name in function.control_ret.values():
      for name in names.all_copies(node_name):
        key = f"effect_{len(new.control_ret)}"
        new.signature.control_output.append(key)
        new.control_ret[key] = name
    self.new_functions.append(new)
    return new.signature.name

  def _is_shared(self, node: NodeDef) -> bool:
    """Returns whether the replicas must go through a node together."""
    is_call = node.op.endswith("PartitionedCall")
    if not is_call and not node.op.endswith(("While", "If", "Case")):
      return False
    for _, callee in _callees(node):
      for inner in _all_nodes(self._library[callee.name], self._library):
        if _is_marker(inner) or inner.op in _QUEUE_OPS:
          return True
        # Copies of a call would race for the numbers of one random kernel.
        if is_call and "seed2" in inner.attr:
          return True
    return False

  def _shared_node(self, node: NodeDef, names: _Names) -> NodeDef:
    """Returns a loop, branch or call that takes every replica's inputs."""
    new = _without_inputs(node, node.name)
    data_inputs, control_inputs = _split_inputs(node)
    # Replicas cannot take different branches, so the first one chooses.
    if node.op.endswith(("If", "Case")):
      selector = data_inputs.pop(0)
      new.input.append(names.tensor(selector, replica=0))
    for replica in self._replicas:
      new.input.extend(names.tensor(name, replica) for name in data_inputs)
    for name in control_inputs:
      new.input.extend(f"^{copy}" for copy in names.all_copies(name))

    for key in _PER_TENSOR_ATTRIBUTES.intersection(new.attr):
      for _ in self._replicas[1:]:
        new.attr[key].list.MergeFrom(node.attr[key].list)
    for key, callee in _callees(new):
      original = self._library[callee.name]
      callee.name = self.rewrite(original, is_condition=key == "cond")
    return new

  def _replica_node(
    self, node: NodeDef, replica: int, names: _Names
  ) -> NodeDef:
    """Returns one replica's copy of a node, or what its marker stands for."""
    new = _without_inputs(node, names.copy(node.name, replica))
    data_inputs, control_inputs = _split_inputs(node)

    sum_marker = _match_sum_marker(node)
    if sum_marker:
      members = self._group(replica, size=int(sum_marker[1]))
      new.op = "AddN"
      new.attr["N"].i = len(members)
      new.input.extend(names.tensor(data_inputs[0], r) for r in members)
    elif _is_marker(node):
      new.op = "Const"
      new.attr["dtype"].type = new.attr.pop("T").type
      new.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(replica, tf.int32))
    else:
      new.input.extend(names.tensor(name, replica) for name in data_inputs)

    awaited = [names.awaited(name, replica) for name in control_inputs]
    if node.op in _QUEUE_OPS and replica > 0:
      awaited.append(names.copy(node.name, replica - 1))
    new.input.extend(f"^{name}" for name in awaited)

    # Seeded copies would all draw the same numbers.
    if "seed2" in node.attr and (node.attr["seed"].i or node.attr["seed2"].i):
      new.attr["seed2"].i += replica << 32
    return new

  def _group(self, replica: int, size: int) -> range:
    """Returns the members of a replica's group. A size of 0 means all."""
    size = size or len(self._replicas)
    if len(self._replicas) % size:
      raise ValueError(
        f"`replica_group_size` must divide the {len(self._replicas)} replicas, "
        f"but it is {size}."
      )
    first = replica - replica % size
    return range(first, first + size)


class _Names:
  """Says what the names in a function become in its replicated form."""

  def __init__(
    self, function: FunctionDef, replicas: range, shared: set[str]
  ) -> None:
    self._nodes = {node.name: node for node in function.node_def}
    self._replicas = replicas
    self._shared = shared

  def copy(self, name: str, replica: int) -> str:
    """Returns the name of a replica's copy of a node or an argument."""
    return name if name in self._shared else f"{name}_replica{replica}"

  def all_copies(self, name: str) -> list[str]:
    """Returns the names of all the nodes that a node becomes."""
    if name in self._shared:
      return [name]
    return [self.copy(name, replica) for replica in self._replicas]

  def awaited(self, name: str, replica: int) -> str:
    """Returns the copy of a node that a replica's later nodes wait for.

    At a queue that is the last replica's, so that every turn has been taken.
    """
    is_queue = name in self._nodes and self._nodes[name].op in _QUEUE_OPS
    return self.copy(name, self._replicas[-1] if is_queue else replica)

  def tensor(self, reference: str, replica: int) -> str:
    """Returns a replica's form of a reference to an argument or an output."""
    if ":" not in reference:  # An argument.
      return self.copy(reference, replica)
    name, output, index = reference.split(":")
    node = self._nodes[name]
    if name in self._shared:
      # It gives all of one replica's outputs, and then all of the next one's.
      count = len(node.attr["Tout" if "Tout" in node.attr else "T"].list.type)
      return f"{name}:{output}:{replica * count + int(index)}"
    if _match_sum_marker(node):
      output = "sum"  # The name of AddN's output.
    return f"{self.copy(name, replica)}:{output}:{index}"


def _unscoped_name(node: NodeDef) -> str:
  return node.name.rpartition("/")[2]


def _is_marker(node: NodeDef) -> bool:
  return node.op == "Snapshot" and _MARKER_PREFIX in _unscoped_name(node)


def _match_sum_marker(node: NodeDef) -> re.Match[str] | None:
  """Returns a match that holds the group's size, if a node marks a sum."""
  return _SUM_MARKER.search(_unscoped_name(node)) if _is_marker(node) else None


def _callees(node: NodeDef) -> Iterator[tuple[str, tf.compat.v1.NameAttrList]]:
  """Yields each function that a node calls, after its attribute's key."""
  for key, attr in node.attr.items():
    callees = [attr.func] if attr.HasField("func") else attr.list.func
    for callee in callees:
      yield key, callee


def _all_nodes(function: FunctionDef, library: Library) -> Iterator[NodeDef]:
  """Yields the nodes of a function, and of the functions that it calls."""
  for node in function.node_def:
    yield node
    for _, callee in _callees(node):
      if callee.name in library:
        yield from _all_nodes(library[callee.name], library)


def _split_inputs(node: NodeDef) -> tuple[list[str], list[str]]:
  """Returns the tensors that a node reads, and the nodes that it waits for."""
  data = [name for name in node.input if not name.startswith("^")]
  control = [name[1:] for name in node.input if name.startswith("^")]
  return data, control


def _without_inputs(node: NodeDef, name: str) -> NodeDef:
  """Returns a renamed copy of a node, with no inputs and no stale hints."""
  new = NodeDef(name=name, op=node.op, device=node.device)
  for key, attr in node.attr.items():
    if key not in _STALE_ATTRIBUTES:
      new.attr[key].CopyFrom(attr)
  return new
