"""Prints the workspace's test files, or the files that configure pytest.

Usage: scan.py STATE_DIRECTORY WORKSPACE tests|pytest

A BUILD file sees nothing beyond its own package. So Bazel runs this in every
build, to find the files that it would otherwise leave out without a word.
"""

from __future__ import annotations

import ast
import base64
import os
import re
import sys
from pathlib import Path
from typing import Iterator

# files.bzl has the same names.
_PYTEST_FILE = re.compile(r"conftest\.py|\.?pytest\.(ini|toml)")
_SHARED_WITH_OTHER_TOOLS = ("pyproject.toml", "setup.cfg", "tox.ini")
_OUR_PACKAGE = "ipu_tensorflow_addons"
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_TEST_RULE = re.compile(rb"^[^#\n]*_test\s*\(", re.MULTILINE)


def _content(path: Path) -> bytes:
  """Returns a file's bytes, or none if it cannot be read."""
  try:
    return path.read_bytes()
  except OSError:
    return b""


def _is_export(statement: ast.stmt) -> bool:
  """Returns whether a statement imports our own names, or sets `__all__`."""
  if isinstance(statement, ast.ImportFrom):
    return str(statement.module).split(".")[0] == _OUR_PACKAGE
  return (
    isinstance(statement, ast.Assign)
    and getattr(statement.targets[0], "id", "") == "__all__"
    and isinstance(statement.value, ast.List)
    and all(isinstance(name, ast.Constant) for name in statement.value.elts)
  )


def _runs_code(init: Path, workspace: Path) -> bool:
  """Returns whether an __init__.py can change the outcome of a test below it.

  Those of ours that only export names do not count, or each layer's test would
  depend on every layer. The package's doctest_test imports them all.
  """
  try:
    module = ast.parse(_content(init))
  except (SyntaxError, ValueError):
    return True
  has_docstring = ast.get_docstring(module) is not None
  statements = module.body[1:] if has_docstring else module.body
  if workspace / _OUR_PACKAGE in init.parents:
    return not all(map(_is_export, statements))
  return bool(statements)


def configures_pytest(path: Path, workspace: Path) -> bool:
  """Returns whether pytest would apply this file to the tests below it."""
  if path.name == "__init__.py":
    return _runs_code(path, workspace)
  if path.name in _SHARED_WITH_OTHER_TOOLS:
    return bool(re.search(rb"\[(tool[.:])?pytest\b", _content(path)))
  return bool(_PYTEST_FILE.fullmatch(path.name))


def may_configure_pytest(name: str) -> bool:
  """Returns whether a file of this name could, given the right content."""
  return name in _SHARED_WITH_OTHER_TOOLS or bool(_PYTEST_FILE.fullmatch(name))


def has_tests(path: Path) -> bool:
  """Returns whether this is a test file, or a BUILD file with a test."""
  if path.name in ("BUILD", "BUILD.bazel"):
    return bool(_TEST_RULE.search(_content(path)))
  return bool(_TEST_FILE.fullmatch(path.name))


def files(workspace: Path) -> Iterator[Path]:
  """Yields the files that are not hidden away, ignored or installed."""
  lines = os.fsdecode(_content(workspace / ".bazelignore")).splitlines()
  ignored = {workspace / line.strip() for line in lines}
  for folder, children, names in os.walk(workspace):
    if "pyvenv.cfg" in names or "conda-meta" in children:
      children.clear()
      continue
    children[:] = [
      child
      for child in children
      if not child.startswith(".") and Path(folder, child) not in ignored
    ]
    yield from (Path(folder, name) for name in names)


def find(workspace: Path, kind: str) -> list[Path]:
  """Returns the files that configure "pytest", or those that have "tests"."""
  if kind == "pytest":
    return [f for f in files(workspace) if configures_pytest(f, workspace)]
  return list(filter(has_tests, files(workspace)))


def main() -> None:
  workspace, kind = Path(sys.argv[2]), sys.argv[3]
  for path in sorted(find(workspace, kind)):
    line = bytes(path.relative_to(workspace))
    # launcher.sh gives these to every test.
    is_at_top = path.parent == workspace and path.name != "__init__.py"
    if kind == "pytest" and is_at_top:
      line += b"\t" + base64.b64encode(_content(path))
    sys.stdout.buffer.write(line + b"\n")


if __name__ == "__main__":
  main()
