"""Parses the package, so that it can be examined without TensorFlow."""

from __future__ import annotations

import ast
import dataclasses
import functools
from pathlib import Path

# Not resolved, since Bazel's runfiles are links into several trees.
ROOT = Path(__file__).absolute().parents[2]
PACKAGE = "ipu_tensorflow_addons"


@dataclasses.dataclass(frozen=True)
class Module:
  """A parsed file, with its path from the package's folder."""

  path: str
  tree: ast.Module

  @property
  def constants(self) -> dict[str, ast.expr]:
    """The expressions that its top level assigns to names."""
    return {
      target.id: statement.value
      for statement in self.tree.body
      if isinstance(statement, ast.Assign)
      for target in statement.targets
      if isinstance(target, ast.Name)
    }


@functools.lru_cache(maxsize=None)
def modules() -> tuple[Module, ...]:
  """Returns the package's modules, without its tests."""
  folder = ROOT / PACKAGE
  return tuple(
    Module(path.relative_to(folder).as_posix(), ast.parse(path.read_bytes()))
    for path in sorted(folder.rglob("*.py"))
    if not path.name.endswith("_test.py")
  )


def dotted_name(node: ast.AST) -> str:
  """Returns `a.b.c` for that expression, or "" for any other kind."""
  if isinstance(node, ast.Name):
    return node.id
  if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
    return f"{owner}.{node.attr}"
  return ""
