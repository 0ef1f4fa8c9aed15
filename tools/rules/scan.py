"""Usage: scan.py STATE KIND. Prints the workspace's files of a kind.

A BUILD file sees nothing beyond its own package. So Bazel runs this in every
build, to find the files that it would otherwise leave out without a word.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Iterator

# files.bzl has the same names.
_PYTEST_FILE = re.compile(r"conftest\.py|\.?pytest\.(ini|toml)")
_SHARED_WITH_OTHER_TOOLS = ("pyproject.toml", "setup.cfg", "tox.ini")
_PACKAGE_HOOK = re.compile(rb"\b(set[Uu]p|tear[Dd]own)(_m|M)odule\b")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_TEST_RULE = re.compile(rb"^[^#\n]*_test\s*\(", re.MULTILINE)


def _content(path: Path) -> bytes:
  try:
    return path.read_bytes()
  except OSError:
    return b""


def configures_pytest(path: Path) -> bool:
  if path.name == "__init__.py":
    return bool(_PACKAGE_HOOK.search(_content(path)))
  if path.name in _SHARED_WITH_OTHER_TOOLS:
    return bool(re.search(rb"\[(tool[.:])?pytest\b", _content(path)))
  return bool(_PYTEST_FILE.fullmatch(path.name))


def has_tests(path: Path) -> bool:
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


def main() -> None:
  workspace = Path(__file__).resolve().parents[2]
  is_wanted = {"pytest": configures_pytest, "tests": has_tests}[sys.argv[2]]
  for path in sorted(filter(is_wanted, files(workspace))):
    sys.stdout.buffer.write(bytes(path.relative_to(workspace)) + b"\n")


if __name__ == "__main__":
  main()
