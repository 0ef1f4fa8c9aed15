"""Reads the declarations of patches from the source.

A running program knows only the patches for its own Keras. The source has those
for every Keras.
"""

from __future__ import annotations

import ast
import dataclasses
from typing import Iterator

from tools.patches import sources

_DECORATORS = ("patching.adds", "patching.changes", "patching.wraps")

# The releases of Keras that differ in the patches that they need.
GENERATIONS = ("2.6 to 2.12", "2.13 to 2.15", "3")
# The generations for which each of `compat`'s flags is true.
_FLAGS = {"KERAS_3": {"3"}, "late_keras2.IN_USE": {"2.13 to 2.15"}}


@dataclasses.dataclass(frozen=True)
class Declaration:
  """A function that is decorated as a patch.

  Attributes:
    path: Its file, from the package's folder.
    name: The function's name.
    reason: The first paragraph of its docstring.
    targets: The existing names that it changes.
    new_targets: The names that it creates.
    generations: Those of `GENERATIONS` that may need it.
    is_temporary: Whether it holds only for a while.
  """

  path: str
  name: str
  reason: str
  targets: tuple[str, ...]
  new_targets: tuple[str, ...]
  generations: tuple[str, ...]
  is_temporary: bool


def in_package() -> list[Declaration]:
  """Returns every declaration, by file and then in the order written."""
  return [found for module in sources.modules() for found in in_module(module)]


def in_module(module: sources.Module) -> Iterator[Declaration]:
  """Yields the declarations in one file.

  Raises:
    ValueError: If only running the file could tell a patch's targets.
  """
  for function in ast.walk(module.tree):
    if isinstance(function, ast.FunctionDef) and (call := decorator(function)):
      yield _declaration(module, function, call)


def decorator(node: ast.AST) -> ast.Call | None:
  """Returns the decorator that makes a function a patch, if it has one."""
  for call in getattr(node, "decorator_list", ()):
    if (
      isinstance(call, ast.Call)
      and sources.dotted_name(call.func) in _DECORATORS
    ):
      return call
  return None


def _declaration(
  module: sources.Module, function: ast.FunctionDef, call: ast.Call
) -> Declaration:
  keywords = {keyword.arg: keyword.value for keyword in call.keywords}
  targets = _strings(module, *call.args)
  new_targets: tuple[str, ...]
  if sources.dotted_name(call.func) == "patching.adds":
    new_targets = targets
    targets = ()
  else:
    new_targets = _strings(module, keywords.get("adding", ast.Tuple([])))
  when = keywords.get("when", ast.Constant(True))
  first_paragraph = (ast.get_docstring(function) or "").split("\n\n")[0]
  return Declaration(
    path=module.path,
    name=function.name,
    reason=" ".join(first_paragraph.split()),
    targets=targets,
    new_targets=new_targets,
    generations=tuple(
      generation
      for generation in GENERATIONS
      if True in _truth_values(module, when, generation)
    ),
    is_temporary=ast.literal_eval(keywords.get("temporary", "False")),
  )


def _strings(module: sources.Module, *nodes: ast.expr) -> tuple[str, ...]:
  """Returns every string that these expressions can stand for."""
  found: list[str] = []
  for node in nodes:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
      found.append(node.value)
    elif isinstance(node, (ast.Tuple, ast.List)):
      found += _strings(module, *node.elts)
    elif isinstance(node, ast.Starred):
      found += _strings(module, node.value)
    elif isinstance(node, ast.IfExp):
      found += _strings(module, node.body, node.orelse)
    elif isinstance(node, ast.Name) and node.id in module.constants:
      found += _strings(module, module.constants[node.id])
    else:
      raise ValueError(
        f"{module.path}:{node.lineno}: Write a patch's targets as plain "
        "strings, or as constants of its module that hold them."
      )
  return tuple(found)


def _truth_values(
  module: sources.Module, node: ast.expr, generation: str
) -> set[bool]:
  """Returns the values that a condition can have on a generation of Keras."""
  name = sources.dotted_name(node)
  if name in _FLAGS:
    return {generation in _FLAGS[name]}
  if name in module.constants:
    return _truth_values(module, module.constants[name], generation)
  if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
    return {not x for x in _truth_values(module, node.operand, generation)}
  if isinstance(node, ast.BoolOp):
    combine = all if isinstance(node.op, ast.And) else any
    operands = [_truth_values(module, x, generation) for x in node.values]
    return {combine(map(min, operands)), combine(map(max, operands))}
  return {False, True}
