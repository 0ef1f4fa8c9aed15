"""Reads requirements from pyproject.toml, which is their one home.

Run as a program, it prints those of the test environments, for `update_locks`.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
  import tomllib
else:
  import tomli as tomllib

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"


def runner_requirements() -> list[str]:
  """Returns what anybody's tests and sweeps need, beside TensorFlow."""
  project = _read()["project"]
  return [
    *project["dependencies"],
    *project["optional-dependencies"]["testing"],
  ]


def package_test_requirements() -> list[str]:
  """Returns what the package's own tests need, beside TensorFlow."""
  extras = _read()["project"]["optional-dependencies"]
  return [*runner_requirements(), *extras["plot"]]


def workspace_requirements() -> list[str]:
  """Returns what all of the workspace's targets need, beside TensorFlow."""
  content = _read()
  return [
    *package_test_requirements(),
    *content["project"]["optional-dependencies"]["examples"],
    *content["dependency-groups"]["workspace"],
  ]


def _read() -> dict[str, Any]:
  return tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))


if __name__ == "__main__":
  print(*workspace_requirements(), sep="\n")
