"""Finds the Bazel workspace to configure, which is ours or someone else's."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from pathlib import Path

from tools.toolbox import cache

# tools/bazel has the same names.
_MARKERS = ("MODULE.bazel", "REPO.bazel", "WORKSPACE", "WORKSPACE.bazel")
# Under `bazel run`, this file is a link into the checkout.
_CHECKOUT = Path(__file__).resolve().parents[2]
_OPTIONS_FOR_TESTS = Path(__file__).parents[1] / "rules/tests.bazelrc"


@dataclasses.dataclass(frozen=True)
class Workspace:
  """A Bazel workspace."""

  root: Path

  @property
  def is_ours(self) -> bool:
    """Whether it is this checkout, and not one that depends on it."""
    return self.root == _CHECKOUT

  @property
  def default_venv(self) -> Path:
    """Where its environment goes, unless the user says.

    Someone else's workspace has it outside, where `//...` does not search it,
    Git does not list it, and it cannot be mistaken for a `venv` of their own.
    """
    if self.is_ours:
      return self.root / "venv"
    key = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:12]
    return cache.directory() / "workspaces" / key / "venv"

  def options_for_tests(self) -> list[str]:
    """Returns the rc lines that our rules need, if its .bazelrc lacks them."""
    if self.is_ours:
      return []
    lines = _OPTIONS_FOR_TESTS.read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def around(directory: Path) -> Workspace | None:
  """Returns the workspace that Bazel would find from a directory, if any."""
  for folder in (directory, *directory.parents):
    if any((folder / name).is_file() for name in _MARKERS):
      return Workspace(folder)
  return None


def ours() -> Workspace:
  """Returns the checkout that this program is part of."""
  return Workspace(_CHECKOUT)
