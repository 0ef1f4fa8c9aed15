"""Gives XLA and exporters the plain form of a graph that has native operations.

A function does not know, as it is traced, that a compiled one will call it or
that it will be saved. So at those two moments each native operation becomes a
call of its plain form, which has the same inputs and outputs.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from typing import Any, Callable, Iterable, Iterator

import tensorflow as tf

from ipu_tensorflow_addons.backends.native import library, operations
from ipu_tensorflow_addons.compat import patching, tf_internals
from ipu_tensorflow_addons.compat.tf_internals import FunctionDef, NodeDef

_CALLS = {
  operations.PURE: "PartitionedCall",
  operations.STATEFUL: "StatefulPartitionedCall",
}
_SUFFIX = "_plain"
_HAS_ADD_C_FUNCTION = hasattr(
  tf_internals.eager_context.Context, "add_c_function"
)

_is_suspended = contextvars.ContextVar("is_lowering_suspended", default=False)
# The functions that were made for XLA, which no graph in Python knows of.
_made_for_xla: dict[str, FunctionDef] = {}


@contextlib.contextmanager
def suspended() -> Iterator[None]:
  """Leaves graphs as they are, for code that will run them in this process."""
  token = _is_suspended.set(True)
  try:
    yield
  finally:
    _is_suspended.reset(token)


def _callees(node: NodeDef) -> Iterator[Any]:
  """Yields the attributes of a node that name functions."""
  for value in node.attr.values():
    if value.HasField("func"):
      yield value.func
    yield from value.list.func


@functools.lru_cache(maxsize=None)
def _plain_function(attributes: bytes) -> tuple[Any, list[FunctionDef]]:
  """Returns a node's plain form, and the definitions of its callees and it."""
  attr = NodeDef.FromString(attributes).attr
  form = operations.plain_form(
    attr["kernel"].s, attr["settings"].list.f, len(attr["Tout"].list.type)
  )
  specs = [
    tf.TensorSpec(
      None if dtype == tf.resource else tf.TensorShape(shape), dtype
    )
    for shape, dtype in zip(
      attr["shapes"].list.shape, map(tf.as_dtype, attr["Tin"].list.type)
    )
  ]
  with tf.init_scope(), tf.device(None), suspended():
    concrete = tf.function(form, autograph=False).get_concrete_function(*specs)
    return concrete, [
      *concrete.graph.as_graph_def().library.function,
      concrete.function_def,
    ]


class _Lowering:
  """Lowers nodes in place, and makes the functions that they then need.

  Attributes:
    functions: Those that are new or changed, by their names.
  """

  def __init__(self, find: Callable[[str], FunctionDef], suffix: str) -> None:
    self._find, self._suffix = find, suffix
    self._new_names: dict[str, str | None] = {}
    self.functions: dict[str, FunctionDef] = {}

  def of_nodes(self, nodes: Iterable[NodeDef]) -> bool:
    """Returns whether any of the nodes, or anything that they call, changed."""
    has_changed = False
    for node in nodes:
      for callee in _callees(node):
        if new_name := self.of_function(callee.name):
          callee.name, has_changed = new_name, True
      if node.op in _CALLS:
        self._replace(node)
        has_changed = True
    return has_changed

  def of_function(self, name: str) -> str | None:
    """Returns the name of a function's lowered copy, if it needs one."""
    if name and name not in self._new_names:
      self._new_names[name] = None
      function = FunctionDef()
      function.CopyFrom(self._find(name))
      if self.of_nodes(function.node_def) or name in _made_for_xla:
        if name not in _made_for_xla:
          function.signature.name += self._suffix
        self._new_names[name] = function.signature.name
        self.functions[function.signature.name] = function
    return self._new_names.get(name)

  def _replace(self, node: NodeDef) -> None:
    own = {key: node.attr[key] for key in node.attr if not key.startswith("_")}
    _, definitions = _plain_function(
      NodeDef(attr=own).SerializeToString(deterministic=True)
    )
    self.functions.update({x.signature.name: x for x in definitions})
    for key in own.keys() - {"Tin", "Tout"}:
      del node.attr[key]
    node.op = _CALLS[node.op]
    node.attr["f"].func.name = definitions[-1].signature.name
    for key in ("config", "config_proto", "executor_type"):
      node.attr[key].s = b""


def _may_be_needed() -> bool:
  return bool(library.load.cache_info().currsize) and not _is_suspended.get()


@patching.wraps("tensorflow.Graph._as_graph_def")
def serialize_plain_forms(
  as_graph_def: patching.Function, *args: Any, **kwargs: Any
) -> Any:
  """SavedModels, TFLite and ONNX start here, and must hold no native ops."""
  graph, version = as_graph_def(*args, **kwargs)
  if _may_be_needed():
    _lower(graph)
  return graph, version


def _lower(graph: tf.compat.v1.GraphDef) -> None:
  known = {x.signature.name: x for x in graph.library.function}
  # A converter runs its graph in this process, where the old names are taken. A
  # SavedModel's objects refer to their functions by those names.
  is_saving = tf_internals.save_context.in_save_context()
  lowering = _Lowering(
    lambda name: known.get(name) or _made_for_xla.get(name, FunctionDef()),
    "" if is_saving else _SUFFIX,
  )
  lowering.of_nodes(graph.node)
  replaced = [name for name in known if lowering.of_function(name)]
  if lowering.functions:
    kept = {name: x for name, x in known.items() if name not in replaced}
    functions = [
      FunctionDef.FromString(x.SerializeToString())
      for x in {**kept, **lowering.functions}.values()
    ]
    del graph.library.function[:]
    graph.library.function.extend(functions)


def _add_plain_form(
  add: patching.Function, context: Any, c_function: Any
) -> None:
  if not _may_be_needed():
    add(context, c_function)
    return
  with tf_internals.c_api_util.tf_buffer() as buffer:
    tf_internals.pywrap_tf_session.TF_FunctionToFunctionDef(c_function, buffer)
    function = FunctionDef.FromString(
      tf_internals.pywrap_tf_session.TF_GetBuffer(buffer)
    )
  lowering = _Lowering(context.get_function_def, _SUFFIX)
  is_compiled = (
    "_XlaMustCompile" in function.attr and function.attr["_XlaMustCompile"].b
  )
  if not (is_compiled and lowering.of_nodes(function.node_def)):
    add(context, c_function)
    return
  _made_for_xla.update(lowering.functions)
  for definition in (*lowering.functions.values(), function):
    if not context.has_function(definition.signature.name):
      context.add_function_def(definition)


@patching.wraps(
  "tf_internals.eager_context.Context.add_c_function", when=_HAS_ADD_C_FUNCTION
)
def compile_plain_forms(*args: Any) -> None:
  """A compiled function may call one with native ops, which XLA cannot run."""
  _add_plain_form(*args)


@patching.wraps(
  "tf_internals.eager_context.Context.add_function",
  when=not _HAS_ADD_C_FUNCTION,
)
def compile_plain_forms_before_2_13(*args: Any) -> None:
  """A compiled function may call one with native ops, which XLA cannot run."""
  _add_plain_form(*args)


patching.apply(sys.modules[__name__])
