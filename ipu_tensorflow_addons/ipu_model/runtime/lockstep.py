"""Rewrites a TensorFlow function so that it runs as several replicas.

The new function has a copy of each argument, node and result for each replica,
and joins the copies of each sum that is marked. A loop, branch or call in which
the replicas meet stays one shared node, whose own functions are rewritten, so
that they go through it together. Through any other, each goes its own way.

If the run has other instances, a sum that spans them is completed by the host.
Every instance makes those exchanges one at a time, in the order of their
tracing.
"""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat.tf_internals import FunctionDef, NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import (
  collectives,
  errors,
  library,
  markers,
  randomness,
  system,
)
from ipu_tensorflow_addons.ipu_model.runtime.markers import Kind

_INFEED_OPS = ("IteratorGetNext", "IteratorGetNextAsOptional")
# The replicas share an iterator even if the program makes it.
_SINGLE_OPS = ("AnonymousIterator", "DeleteIterator", "MakeIterator")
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


def tells_replicas_apart(node: NodeDef) -> bool:
  """Returns whether a marker would be wrong if replicas ran one by one."""
  kinds = (Kind.SUM, Kind.REPLICA_INDEX, Kind.REPLICA_COUNT, Kind.IN_TURN)
  return markers.kind_of(node) in kinds


class Rewriter:
  """Rewrites the functions of a library for a number of replicas."""

  def __init__(
    self, functions: library.Library, count: int, local: int
  ) -> None:
    """Takes the replicas that are in lockstep, and those of the instance.

    These differ only if one stands for them all, as they take turns.
    """
    self._local = local
    self._rank, self._instances = system.instance()
    self._library = functions
    self._count = count

  def rewrite(
    self,
    name: str,
    replicas: Sequence[int] | None = None,
    is_condition: bool = False,
  ) -> str:
    """Adds a function's replicated form to the library, and returns its name.

    Args:
      name: That of the original.
      replicas: Those that go through it, if not all do.
      is_condition: Whether it is a loop's condition, which has one result.
    """
    replicas = replicas or range(self._count)
    function, new = self._library[name], FunctionDef()
    new.signature.name = name
    shared = {node.name for node in function.node_def if self._is_shared(node)}
    names = _Names(function, replicas, shared)

    for replica in replicas:
      for argument in function.signature.input_arg:
        new.signature.input_arg.add(
          name=names.copy(argument.name, replica), type=argument.type
        )

    exchanges: list[str] = []
    for node in function.node_def:
      if node.name in shared:
        self._add_shared_node(new, node, names)
        self._put_after(new.node_def[-1], exchanges)
      elif collectives.group_size(node, self._local) > self._local:
        self._add_sum_over_instances(new, node, names, exchanges)
      else:
        for replica in replicas[:1] if _is_single(node) else replicas:
          new.node_def.append(self._replica_node(node, replica, names))

    for replica in replicas[:1] if is_condition else replicas:
      for result in function.signature.output_arg:
        key, value = f"result_{len(new.ret)}", function.ret[result.name]
        new.signature.output_arg.add(name=key, type=result.type)
        if is_condition:
          new.ret[key] = self._add_vote(new, value, result.type, names)
        else:
          new.ret[key] = names.tensor(value, replica)

    for node_name in function.control_ret.values():
      for copy in names.all_copies(node_name):
        key = f"effect_{len(new.control_ret)}"
        new.signature.control_output.append(key)
        new.control_ret[key] = copy
    return self._library.add(new)

  def _is_shared(self, node: NodeDef) -> bool:
    """Returns whether the replicas must go through a node together."""
    return any(
      _is_in_turn(inner) or collectives.group_size(inner, self._local) > 1
      for inner in self._library.nodes_within(node)
    )

  def _put_after(self, node: NodeDef, exchanges: list[str]) -> None:
    """Has a node wait for the last that may talk to other instances."""
    if self._instances > 1:
      node.input.extend(f"^{name}" for name in exchanges[-1:])
      exchanges.append(node.name)

  def _add_sum_over_instances(
    self,
    function: FunctionDef,
    node: NodeDef,
    names: _Names,
    exchanges: list[str],
  ) -> None:
    """Adds one exchange for all the local replicas, and a copy for each."""
    dtype = node.attr["dtype"].type
    span = collectives.group_size(node, self._local) // self._local
    first = self._rank - self._rank % span
    call = self._library.call_of(
      [dtype] * self._count, _sum_over_instances, first, span
    )
    call.name = f"{node.name}_exchange"
    call.input.extend(
      names.tensor(node.input[0], r) for r in range(self._count)
    )
    self._put_after(call, exchanges)
    function.node_def.append(call)
    for replica in range(self._count):
      copy = _sum(
        names.copy(node.name, replica), dtype, [f"{call.name}:output:0"]
      )
      function.node_def.append(copy)

  def _add_vote(
    self, function: FunctionDef, choice: str, dtype: int, names: _Names
  ) -> str:
    """Adds a check that the replicas agree, and returns their choice."""
    vote = self._library.call_of([dtype] * self._count, _agreed)
    vote.name = f"ipu_vote_{len(function.node_def)}"
    vote.input.extend(names.tensor(choice, r) for r in range(self._count))
    function.node_def.append(vote)
    return f"{vote.name}:output:0"

  def _add_shared_node(
    self, function: FunctionDef, node: NodeDef, names: _Names
  ) -> None:
    """Adds a loop, branch or call that takes every replica's inputs."""
    new = _without_inputs(node, node.name)
    data_inputs, control_inputs = _split_inputs(node)
    if library.has_selector(node):
      is_if = node.op.endswith("If")
      dtype = node.attr["Tcond"].type if is_if else tf.int32.as_datatype_enum
      new.input.append(
        self._add_vote(function, data_inputs.pop(0), dtype, names)
      )
    for replica in range(self._count):
      new.input.extend(names.tensor(name, replica) for name in data_inputs)
    for name in control_inputs:
      new.input.extend(f"^{copy}" for copy in names.all_copies(name))

    for key in _PER_TENSOR_ATTRIBUTES.intersection(new.attr):
      for _ in range(self._count - 1):
        new.attr[key].list.MergeFrom(node.attr[key].list)
    for key, callee in library.callees(new):
      callee.name = self.rewrite(callee.name, is_condition=key == "cond")
    function.node_def.append(new)

  def _replica_node(
    self, node: NodeDef, replica: int, names: _Names
  ) -> NodeDef:
    """Returns one replica's copy of a node, or what its marker stands for."""
    new = _without_inputs(node, names.copy(node.name, replica))
    data_inputs, control_inputs = _split_inputs(node)
    kind = markers.kind_of(node)
    overall_index = self._rank * self._local + replica

    if kind is Kind.SUM:
      size = min(collectives.group_size(node, self._local), self._count)
      first = replica - replica % size
      parts = [
        names.tensor(data_inputs[0], r) for r in range(first, first + size)
      ]
      new = _sum(new.name, node.attr["dtype"].type, parts)
    elif kind in (Kind.REPLICA_INDEX, Kind.REPLICA_COUNT):
      value = overall_index if kind is Kind.REPLICA_INDEX else self._count
      new = NodeDef(name=new.name, op="Const")
      new.attr["dtype"].type = tf.int32.as_datatype_enum
      new.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, tf.int32))
    else:
      new.input.extend(names.tensor(name, replica) for name in data_inputs)

    awaited = [names.awaited(name, replica) for name in control_inputs]
    if _is_in_turn(node):
      awaited = [c for name in control_inputs for c in names.all_copies(name)]
      awaited += [names.copy(node.name, replica - 1)] if replica else []
    new.input.extend(f"^{name}" for name in dict.fromkeys(awaited))

    randomness.give_own_stream(new, overall_index)
    for _, callee in library.callees(new):
      if any(
        tells_replicas_apart(inner) or randomness.is_seeded(inner)
        for inner in self._library.nodes(callee.name)
      ):
        callee.name = self.rewrite(callee.name, [replica])
    return new


class _Names:
  """Says what the names in a function become in its replicated form."""

  def __init__(
    self, function: FunctionDef, replicas: Sequence[int], shared: set[str]
  ) -> None:
    self._nodes = {node.name: node for node in function.node_def}
    self._replicas = replicas
    self._shared = shared
    self._single = {node.name for node in function.node_def if _is_single(node)}

  def copy(self, name: str, replica: int) -> str:
    """Returns the name of a replica's copy of a node or an argument."""
    if name in self._shared or name in self._single:
      return name
    return f"{name}_replica{replica}"

  def all_copies(self, name: str) -> list[str]:
    """Returns the names of all the nodes that a node becomes."""
    return list(dict.fromkeys(self.copy(name, r) for r in self._replicas))

  def awaited(self, name: str, replica: int) -> str:
    """Returns the copy of a node that a replica's later nodes wait for.

    If they take turns at it, that is the last replica's.
    """
    is_in_turn = name in self._nodes and _is_in_turn(self._nodes[name])
    return self.copy(name, self._replicas[-1] if is_in_turn else replica)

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
    if markers.kind_of(node) is Kind.SUM:
      output = "sum"  # The name of AddN's output.
    return f"{self.copy(name, replica)}:{output}:{index}"


def _sum(name: str, dtype: int, parts: Sequence[str]) -> NodeDef:
  node = NodeDef(name=name, op="AddN", input=parts)
  node.attr["T"].type, node.attr["N"].i = dtype, len(parts)
  return node


def _sum_over_instances(first: int, count: int, *parts: tf.Tensor) -> tf.Tensor:
  totals = collectives.from_each_instance(tf.add_n(parts))
  return tf.reduce_sum(totals[first : first + count], axis=0)


def _agreed(first: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
  """Returns the replicas' choice, or stops the run if they differ."""
  error = errors.failed_precondition(
    "The replicas have chosen differently, at a branch or loop that exchanges "
    "values or reads an infeed. They can do those only together, so move that "
    "operation out, or give every replica the same condition."
  )
  check = errors.unless(tf.reduce_all(tf.equal([first, *others], first)), error)
  with tf.control_dependencies([check]):
    return tf.identity(first)


def _is_in_turn(node: NodeDef) -> bool:
  return node.op in _INFEED_OPS or markers.kind_of(node) is Kind.IN_TURN


def _is_single(node: NodeDef) -> bool:
  return node.op.startswith(_SINGLE_OPS)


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
