"""Decides where the sweep looks for tests, so that it drops none unseen."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Collection, Sequence

from ipu_tensorflow_addons._support.command import UserError
from tools.rules import scan
from tools.sweep.bazel import Bazel

_ALL_TESTS = "//ipu_tensorflow_addons:all_tests"
_WILDCARD = re.compile(r".*(\.\.\.|:(all|all-targets|\*))")


def patterns(asked: Sequence[str], workspace: Path) -> list[str]:
  """Returns what was asked for, or else every package less the exclusions.

  In our own workspace, `all_tests` alone would miss a package that no parent
  lists yet, and `//...` would load the BUILD files in any environment there.
  """
  if not all(target.startswith("-") for target in asked):
    return list(asked)
  if not (workspace / "ipu_tensorflow_addons/BUILD").exists():
    return ["//...", *asked]
  packages = sorted(
    "/".join(path.parent.relative_to(workspace).parts)
    for path in scan.find(workspace, "tests")
    if path.stem == "BUILD" and b"ipu" in path.read_bytes()
  )
  return [_ALL_TESTS, *(f"//{package}:all" for package in packages), *asked]


def query_set(targets: Sequence[str]) -> str:
  """Returns an expression of Bazel's query language for these targets."""
  return "set({})".format(" ".join(f'"{target}"' for target in targets))


def check_named(
  bazel: Bazel, asked: Sequence[str], found: Collection[str]
) -> None:
  """Refuses any test that is asked for by name, but would not be run.

  Args:
    bazel: Answers which of the names are tests.
    asked: The labels, patterns and exclusions on the command line.
    found: The labels of the hardware tests that they gave.
  """
  excluded = [target[1:] for target in asked if target.startswith("-")]
  named = [
    target
    for target in asked
    if not target.startswith("-")
    and not _WILDCARD.fullmatch(target)
    and target not in found
  ]
  if not named:
    return
  # Only Bazel can tell a test from a suite, and spell its label in full.
  tests = f'kind("_test rule", {query_set(named)}) - {query_set(excluded)}'
  if dropped := [label for label in bazel.query(tests) if label not in found]:
    raise UserError(
      f"The sweep would not run {', '.join(dropped)}. It runs only tests that "
      "need IPUs and pass Bazel's filters. Run others with `bazel test`."
    )
