"""Rewrites a TensorFlow function so that it runs as several replicas.

The new function has a copy of each argument, node and result for each replica.
A cross-replica operation is traced as a marker, which is an identity until this
rewrite joins its copies. A loop, branch or call with such an operation inside
stays one node, whose own functions are rewritten, so that the replicas go
through it together.
"""

from __future__ import annotations

import itertools
import re
from typing import Iterator, Mapping

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

INDEX_MARKER = "ipu_model_replica_index"
_SUM_MARKER = re.compile(r"ipu_model_sum_of_(\d+)_replicas")

# The replicas share queues with the host, and take turns at them.
_IN_TURN = (
  "IteratorGetNext",
  "IteratorGetNextAsOptional",
  "PyFunc",
  "EagerPyFunc",
)
# Hints about the original's arguments, results and neighbours.
_STALE = (
  "_XlaMustCompile",
  "_class",
  "_input_shapes",
  "_num_original_outputs",
  "_output_shapes",
  "_read_only_resource_inputs",
)
_serial_numbers = itertools.count()


def sum_marker(group_size: int | None) -> str:
  return f"ipu_model_sum_of_{group_size or 0}_replicas"


def _is_marker(node: NodeDef) -> bool:
  return node.op == "Snapshot" and "ipu_model_" in node.name.rpartition("/")[2]


def _callees(node: NodeDef) -> Iterator[tuple[str, tf.compat.v1.NameAttrList]]:
  for key, attr in node.attr.items():
    for callee in [attr.func] if attr.HasField("func") else attr.list.func:
      yield key, callee


def _nodes(
  function: FunctionDef, library: Mapping[str, FunctionDef]
) -> Iterator[NodeDef]:
  for node in function.node_def:
    yield node
    for _, callee in _callees(node):
      if callee.name in library:
        yield from _nodes(library[callee.name], library)


def has_markers(
  function: FunctionDef, library: Mapping[str, FunctionDef]
) -> bool:
  return any(map(_is_marker, _nodes(function, library)))


class Rewriter:
  """Rewrites functions, and collects the new ones in `made`, callees first."""

  def __init__(self, library: Mapping[str, FunctionDef], replicas: int) -> None:
    self._library = library
    self._replicas = range(replicas)
    self.made: list[FunctionDef] = []

  def rewrite(self, function: FunctionDef, is_condition: bool = False) -> str:
    """Returns the new function's name. A condition keeps its one result."""
    new, signature = FunctionDef(), function.signature
    new.signature.name = f"{signature.name}_replicated_{next(_serial_numbers)}"
    new.signature.is_stateful = True
    body = _Body(function, self._replicas, set(self._joint_nodes(function)))

    for replica in self._replicas:
      for argument in signature.input_arg:
        new.signature.input_arg.add(
          name=body.name(argument.name, replica), type=argument.type
        )
      for result in (
        signature.output_arg if not (is_condition and replica) else ()
      ):
        name = f"result_{len(new.ret)}"
        new.signature.output_arg.add(name=name, type=result.type)
        new.ret[name] = body.tensor(function.ret[result.name], replica)

    for node in function.node_def:
      if node.name in body.joint:
        new.node_def.append(self._joined(node, body))
      else:
        new.node_def.extend(self._copy(node, r, body) for r in self._replicas)

    for node_name in function.control_ret.values():
      for name in body.copies(node_name):
        key = f"effect_{len(new.control_ret)}"
        new.signature.control_output.append(key)
        new.control_ret[key] = name
    self.made.append(new)
    return new.signature.name

  def _joint_nodes(self, function: FunctionDef) -> Iterator[str]:
    for node in function.node_def:
      # Copies of a call would race for the numbers of one random kernel.
      is_call = node.op.endswith("PartitionedCall")
      if (is_call or node.op.endswith(("While", "If", "Case"))) and any(
        _is_marker(inner)
        or inner.op in _IN_TURN
        or (is_call and "seed2" in inner.attr)
        for _, callee in _callees(node)
        for inner in _nodes(self._library[callee.name], self._library)
      ):
        yield node.name

  def _joined(self, node: NodeDef, body: _Body) -> NodeDef:
    new = _bare_copy(node, node.name)
    data = [name for name in node.input if name[0] != "^"]
    # Replicas cannot take different branches, so the first one chooses.
    if node.op.endswith(("If", "Case")):
      new.input.append(body.tensor(data.pop(0), 0))
    new.input.extend(
      body.tensor(name, r) for r in self._replicas for name in data
    )
    new.input.extend(
      f"^{copy}"
      for name in node.input
      if name[0] == "^"
      for copy in body.copies(name[1:])
    )
    for key in {"T", "Tin", "Tout", "output_shapes"} & set(new.attr):
      for _ in self._replicas[1:]:
        new.attr[key].list.MergeFrom(node.attr[key].list)
    for key, callee in _callees(new):
      callee.name = self.rewrite(self._library[callee.name], key == "cond")
    return new

  def _copy(self, node: NodeDef, replica: int, body: _Body) -> NodeDef:
    new = _bare_copy(node, body.name(node.name, replica))
    data = [body.tensor(name, replica) for name in node.input if name[0] != "^"]
    after = [
      body.awaited(name[1:], replica) for name in node.input if name[0] == "^"
    ]
    if node.op in _IN_TURN and replica:
      after.append(body.name(node.name, replica - 1))
    if "seed2" in node.attr and (node.attr["seed"].i or node.attr["seed2"].i):
      new.attr["seed2"].i += replica << 32

    group = _is_marker(node) and _SUM_MARKER.search(
      node.name.rpartition("/")[2]
    )
    if group:
      members = self._group(replica, int(group[1]))
      new.op, new.attr["N"].i = "AddN", len(members)
      data = [body.tensor(node.input[0], member) for member in members]
    elif _is_marker(node):
      new.op, data = "Const", []
      new.attr["dtype"].type = new.attr.pop("T").type
      new.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(replica, tf.int32))
    new.input.extend([*data, *(f"^{name}" for name in after)])
    return new

  def _group(self, replica: int, size: int) -> range:
    size = size or len(self._replicas)
    if len(self._replicas) % size:
      raise ValueError(
        f"`replica_group_size` must divide the {len(self._replicas)} replicas, "
        f"but it is {size}."
      )
    first = replica - replica % size
    return range(first, first + size)


class _Body:
  """Says what the names in a function become."""

  def __init__(
    self, function: FunctionDef, replicas: range, joint: set[str]
  ) -> None:
    self._nodes = {node.name: node for node in function.node_def}
    self._replicas = replicas
    self.joint = joint

  def name(self, name: str, replica: int) -> str:
    return name if name in self.joint else f"{name}_replica{replica}"

  def copies(self, name: str) -> list[str]:
    return list(dict.fromkeys(self.name(name, r) for r in self._replicas))

  def awaited(self, name: str, replica: int) -> str:
    """Returns the copy of a node that a replica's later nodes wait for."""
    in_turn = name in self._nodes and self._nodes[name].op in _IN_TURN
    return self.name(name, self._replicas[-1] if in_turn else replica)

  def tensor(self, reference: str, replica: int) -> str:
    if ":" not in reference:  # An argument.
      return self.name(reference, replica)
    name, output, index = reference.split(":")
    node = self._nodes[name]
    if name in self.joint:
      count = len(node.attr["Tout" if "Tout" in node.attr else "T"].list.type)
      return f"{name}:{output}:{replica * count + int(index)}"
    if _is_marker(node) and INDEX_MARKER not in name.rpartition("/")[2]:
      output = "sum"
    return f"{self.name(name, replica)}:{output}:{index}"


def _bare_copy(node: NodeDef, name: str) -> NodeDef:
  new = NodeDef(name=name, op=node.op, device=node.device)
  for key, attr in node.attr.items():
    if key not in _STALE:
      new.attr[key].CopyFrom(attr)
  return new
