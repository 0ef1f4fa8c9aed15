"""Reads and edits the FunctionDefs of a traced program.

In a FunctionDef, a node's input is `argument`, `node:output:index`, or `^node`
for a control dependency.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.native import lowering
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.compat.tf_internals import FunctionDef, NodeDef
from ipu_tensorflow_addons.ipu_model.runtime import system, tracing

OUTSIDE_COMPILATION = "_xla_outside_compilation"

_READ_ONLY_OPS = (
  "ReadVariableOp",
  "ResourceGather",
  "ResourceGatherNd",
  "VarIsInitializedOp",
  "VariableShape",
)
# An edit may give a function state, and XLA on a CPU may not be able to run it.
_STATEFUL_FORMS = {
  "PartitionedCall": "StatefulPartitionedCall",
  "StatelessCase": "Case",
  "StatelessIf": "If",
  "StatelessWhile": "While",
}

_serial_numbers = itertools.count()


class Operation(NamedTuple):
  """What a node does, whatever its name and its inputs. It can be hashed."""

  type: str
  definition: bytes

  @classmethod
  def of(cls, node: NodeDef) -> Operation:
    public = {k: v for k, v in node.attr.items() if not k.startswith("_")}
    bare = NodeDef(op=node.op, attr=public)
    return cls(node.op, bare.SerializeToString(deterministic=True))

  @property
  def node(self) -> NodeDef:
    return NodeDef.FromString(self.definition)

  def apply(self, *inputs: tf.Tensor) -> list[tf.Tensor]:
    """Adds the operation to the graph being traced, and returns its outputs."""
    graph = tf.compat.v1.get_default_graph()
    attributes = dict(self.node.attr)
    op = graph._create_op_internal(self.type, list(inputs), attrs=attributes)
    return list(op.outputs)


class Library:
  """The functions that a program may call, by name.

  Attributes:
    new_functions: Those that TensorFlow has yet to be told of.
  """

  def __init__(self, concrete: tracing.ConcreteFunction) -> None:
    self.new_functions: list[FunctionDef] = []
    self._functions = {f.signature.name: f for f in _definitions(concrete)}
    # Operations that were copied from a session's graph call its functions.
    if source := getattr(concrete.graph, "_ipu_copied_from", None):
      for function in source.as_graph_def().library.function:
        self._functions.setdefault(function.signature.name, function)

  def __getitem__(self, name: str) -> FunctionDef:
    return self._functions[name]

  def add(self, function: FunctionDef) -> str:
    """Adds a function under a name like its own, and returns that."""
    name = f"{function.signature.name}_ipu_{next(_serial_numbers)}"
    function.signature.name, function.signature.is_stateful = name, True
    function.attr.pop("_XlaMustCompile", None)
    self._functions[name] = function
    self.new_functions.append(function)
    return name

  def nodes(self, name: str) -> Iterator[NodeDef]:
    """Yields the nodes of a function, and of the functions that it calls."""
    for node in self[name].node_def:
      yield node
      yield from self.nodes_within(node)

  def nodes_within(self, node: NodeDef) -> Iterator[NodeDef]:
    """Yields the nodes of a loop, branch or call."""
    for _, callee in callees(node):
      yield from self.nodes(callee.name)

  def call_of(
    self, dtypes: Sequence[int], function: Callable[..., Nest], *settings: Any
  ) -> NodeDef:
    """Returns a node that calls a Python function, with no name or inputs yet.

    Args:
      dtypes: Those of its inputs, which may have any shapes.
      function: Takes the settings and then the inputs. It is traced once for
        all programs, so it must depend on nothing else.
      *settings: Values that can be hashed.
    """
    _, definitions = _template(function, settings, tuple(dtypes))
    for definition in definitions:
      if definition.signature.name not in self._functions:
        self._functions[definition.signature.name] = definition
        self.new_functions.append(definition)
    signature = definitions[-1].signature
    call = NodeDef(op="StatefulPartitionedCall")
    call.attr["f"].func.name = signature.name
    for key, types in (
      ("Tin", dtypes),
      ("Tout", [result.type for result in signature.output_arg]),
    ):
      call.attr[key].list.SetInParent()
      call.attr[key].list.type.extend(types)
    return call

  def edited(
    self,
    name: str,
    edits: Sequence[Callable[[NodeDef, Editor], None]],
    callers: Sequence[NodeDef] = (),
  ) -> str:
    """Offers each node on the IPU to each edit, and returns the result's name.

    Args:
      name: That of the function. Those that it calls are edited too.
      edits: Functions that change a node in place, if it concerns them.
      callers: The nodes that lead to the function, the outermost first.
    """
    function = FunctionDef()
    function.CopyFrom(self[name])
    editor = Editor(self, self[name], callers)
    for node in function.node_def:
      if OUTSIDE_COMPILATION in node.attr:
        continue
      for _, callee in callees(node):
        new_name = self.edited(callee.name, edits, [*callers, node])
        if new_name != callee.name:
          callee.name, node.op = new_name, _STATEFUL_FORMS.get(node.op, node.op)
          node.attr.pop("_XlaMustCompile", None)
      for edit in edits:
        edit(node, editor)
    if function == self[name]:
      return name
    editor.redirect_inputs(function)
    return self.add(function)

  def written_arguments(self, name: str) -> set[int]:
    """Returns the positions of the resources that a function may change."""
    function = self[name]
    positions = {
      argument.name: position
      for position, argument in enumerate(function.signature.input_arg)
      if argument.type == tf.resource.as_datatype_enum
    }
    written: set[int] = set()
    for node in function.node_def:
      uses = {
        i: positions[x] for i, x in enumerate(node.input) if x in positions
      }
      if not uses or node.op in _READ_ONLY_OPS:
        continue
      if node.op == "Identity" or node.op.endswith("While"):  # They pass it on.
        positions.update({f"{node.name}:output:{i}": uses[i] for i in uses})
      if node.op != "Identity":
        changed = self._written_inputs(node)
        written.update(uses[i] for i in uses if i in changed)
    return written

  def _written_inputs(self, node: NodeDef) -> set[int]:
    names = [callee.name for _, callee in callees(node)]
    if not (names and is_control_flow(node)):
      return set(range(len(node.input)))
    first = 1 if has_selector(node) else 0
    return {first + i for name in names for i in self.written_arguments(name)}


class Editor:
  """Helps an edit to change the nodes of one function.

  Attributes:
    callers: The nodes that lead to the function, the outermost first.
  """

  def __init__(
    self, library: Library, original: FunctionDef, callers: Sequence[NodeDef]
  ) -> None:
    self.callers = callers
    self._library = library
    self._original = original
    self._new_references: dict[str, str] = {}

  def producer(self, reference: str) -> NodeDef | None:
    """Returns the unedited node of an input, unless that is an argument."""
    return self._nodes.get(reference.partition(":")[0])

  def replace(
    self, node: NodeDef, function: Callable[..., Nest], *settings: Any
  ) -> None:
    """Turns a node into a call of `function(operation, *settings, *inputs)`."""
    definition = tf_internals.op_def_registry.get(node.op)
    outputs = [
      f"{node.name}:{argument.name}:{index}"
      for argument in definition.output_arg
      for index in range(len(_dtypes(node, argument)))
    ]
    for index, output in enumerate(outputs):
      self._new_references[output] = f"{node.name}:output:{index}"
    dtypes = [d for x in definition.input_arg for d in _dtypes(node, x)]
    call = self._library.call_of(
      dtypes, function, Operation.of(node), *settings
    )
    call.name = node.name
    call.input.extend(node.input)
    node.CopyFrom(call)

  def redirect_inputs(self, function: FunctionDef) -> None:
    """Has a function use the outputs of the nodes that were replaced."""
    new = self._new_references
    for node in function.node_def:
      node.input[:] = [new.get(name, name) for name in node.input]
    for key, name in list(function.ret.items()):
      function.ret[key] = new.get(name, name)

  @functools.cached_property
  def _nodes(self) -> dict[str, NodeDef]:
    return {node.name: node for node in self._original.node_def}


def nodes_of(concrete: tracing.ConcreteFunction) -> list[NodeDef]:
  """Returns the nodes of a function, and of the functions that it calls."""
  return list(Library(concrete).nodes(concrete.function_def.signature.name))


def callees(node: NodeDef) -> Iterator[tuple[str, tf.compat.v1.NameAttrList]]:
  """Yields each function that a loop, branch or call has, after its key."""
  if is_control_flow(node):
    for key, attr in list(node.attr.items()):
      for callee in [attr.func] if attr.HasField("func") else attr.list.func:
        yield key, callee


def is_control_flow(node: NodeDef) -> bool:
  """Returns whether a node is a loop, a branch or a call."""
  return node.op.endswith(("Case", "If", "PartitionedCall", "While"))


def has_selector(node: NodeDef) -> bool:
  """Returns whether a node's first input chooses among its functions."""
  return node.op.endswith(("Case", "If"))


def _dtypes(node: NodeDef, argument: Any) -> list[int]:
  """Returns the dtypes of the tensors in one of an op's inputs or outputs."""
  if argument.type_list_attr:
    return list(node.attr[argument.type_list_attr].list.type)
  count = node.attr[argument.number_attr].i if argument.number_attr else 1
  return [argument.type or node.attr[argument.type_attr].type] * count


def _definitions(concrete: tracing.ConcreteFunction) -> list[FunctionDef]:
  """Returns those of the functions that one calls, and then its own."""
  with lowering.suspended():
    callees = concrete.graph.as_graph_def().library.function
  return [*callees, concrete.function_def]


@functools.lru_cache(maxsize=None)
def _template(
  function: Callable[..., Nest],
  settings: tuple[Any, ...],
  dtypes: tuple[int, ...],
) -> tuple[object, list[FunctionDef]]:
  """Returns a traced function, which must be kept, and its definitions."""
  specs = [tf.TensorSpec(None, tf.as_dtype(dtype)) for dtype in dtypes]

  def traced(*inputs: tf.Tensor) -> Nest:
    # Once they are inlined, its nodes must not have the names of others.
    with tf.name_scope("ipu_template"):
      return function(*settings, *inputs)

  with tf.Graph().as_default(), system.tracing_with(compiling=False):
    concrete = tracing.trace_once(traced, *specs)
    return concrete, _definitions(concrete)
