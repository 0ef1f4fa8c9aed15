"""Chooses the Python that an environment is built on."""

from __future__ import annotations

import dataclasses
import os
import subprocess
from pathlib import Path

import uv
from packaging import tags
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ipu_tensorflow_addons._support.command import UserError
from tools.toolbox import cache

_DESCRIBE = """
import os, sys
print("%d.%d.%d" % sys.version_info[:3])
print(os.path.realpath(sys.executable))
"""


@dataclasses.dataclass(frozen=True)
class Interpreter:
  """A Python on this machine. Its `path` has no links in it."""

  path: Path
  version: Version

  def __str__(self) -> str:
    return f"Python {self.version} ({self.path})"

  def supports(self, wheel_tags: frozenset[tags.Tag]) -> bool:
    """Returns whether a wheel with these tags can be installed for it."""
    version = self.version.release[:2]
    name = f"cp{self.version.major}{self.version.minor}"
    return not wheel_tags.isdisjoint(
      [
        *tags.cpython_tags(version, [name]),
        *tags.compatible_tags(version, name),
      ]
    )


def describe(command: str | Path) -> Interpreter:
  """Asks a Python for its path and version, and refuses one before 3.8."""
  try:
    output = subprocess.check_output(
      [command, "-I", "-c", _DESCRIBE], stdin=subprocess.DEVNULL, text=True
    )
    version, path = output.splitlines()
    python = Interpreter(Path(path), Version(version))
  except (OSError, ValueError, subprocess.CalledProcessError):
    raise UserError(
      f"{command} does not run as a Python. Set PYTHON_BIN_PATH to one."
    ) from None
  if python.version < Version("3.8"):
    raise UserError(
      f"This package needs Python 3.8 or later, but got {python}. "
      "Set PYTHON_BIN_PATH to a later one."
    )
  return python


def chosen_by_user() -> Interpreter | None:
  """Returns the Python that PYTHON_BIN_PATH names, if it is set."""
  command = os.environ.get("PYTHON_BIN_PATH")
  return describe(os.path.expanduser(command)) if command else None


def find_or_install(versions: SpecifierSet) -> Interpreter:
  """Returns one of this machine's Pythons, or else one from conda-forge."""
  find = [uv.find_uv_bin(), "python", "find", "--system", "--no-project"]
  found = subprocess.run(
    [*find, f"cpython{versions}"],
    capture_output=True,
    text=True,
    check=False,
  )
  if found.returncode == 0:
    return describe(found.stdout.strip())

  from tools.toolbox import conda  # Slow to import, and seldom needed.

  oldest = min(Version(specifier.version) for specifier in versions)
  prefix = cache.directory() / f"python-{oldest}"
  conda.install([f"python={oldest}"], prefix)
  return describe(prefix / "bin/python")
