"""Works out what to install from what the user gave, and installs nothing."""

from __future__ import annotations

import dataclasses
import hashlib
from pathlib import Path
from typing import Sequence

from packaging.specifiers import SpecifierSet

from ipu_tensorflow_addons._support.command import UserError
from tools.configure import interpreter, matching, poplar, wheels
from tools.configure.requirements import Requirements
from tools.toolbox import project

_STACKS = Path(__file__).parent / "stacks"
# The Pythons for which each stack is locked.
_PYTHONS = {
  "current": SpecifierSet(">=3.11,<3.15"),
  "tf_keras": SpecifierSet(">=3.11,<3.15"),
  "tf2.6": SpecifierSet(">=3.8,<3.9"),
}


@dataclasses.dataclass(frozen=True)
class Recipe:
  """Everything that goes into an environment: a locked stack, or two wheels.

  Attributes:
    python: What it is built on.
    lock_file: That of the stack, if there are no wheels.
    wheels: Those of TensorFlow and Keras, if there is no lock file.
    poplar: The SDK that the wheels need, if any.
    is_for_our_workspace: Whether to add what only our own targets need.
    users: The user's own requirements.
  """

  python: interpreter.Interpreter
  lock_file: Path | None = None
  wheels: Sequence[wheels.Wheel] = ()
  poplar: poplar.Poplar | None = None
  is_for_our_workspace: bool = True
  users: Requirements = dataclasses.field(default_factory=Requirements)

  def __str__(self) -> str:
    if self.lock_file:
      return f"the {self.lock_file.stem} stack, on {self.python}"
    return f"{' and '.join(map(str, self.wheels))}, on {self.python}"

  @property
  def requirements(self) -> str:
    """What we need beside the wheels, as a requirements file's text."""
    lines = project.runner_requirements()
    if self.is_for_our_workspace:
      lines = project.workspace_requirements()
    if self.lock_file:
      lines.append(self.lock_file.with_suffix(".in").read_text())
    return "\n".join(lines)

  @property
  def locked_versions(self) -> str:
    """The lock file's text, or nothing."""
    return self.lock_file.read_text() if self.lock_file else ""

  @property
  def identity(self) -> str:
    """Text that changes when anything in the recipe does."""
    return digest(
      self.python,
      self.requirements,
      self.locked_versions,
      self.users.fingerprint,
      *(wheel.fingerprint for wheel in self.wheels),
      self.poplar and self.poplar.fingerprint,
    )


def digest(*parts: object) -> str:
  """Returns a short hash of the text of each part."""
  return hashlib.sha256(ascii(list(map(str, parts))).encode()).hexdigest()[:16]


def choose_recipe(
  wheel_patterns: Sequence[str],
  stack: str | None,
  python: interpreter.Interpreter | None,
) -> Recipe:
  """Returns a recipe whose parts match.

  Args:
    wheel_patterns: Nothing, or the TensorFlow and Keras wheels.
    stack: The locked stack that the user named, if any.
    python: The Python that must be used, if any.
  """
  if stack:
    return _locked(stack, python)
  pair = [wheels.read(wheels.locate(pattern)) for pattern in wheel_patterns]
  # An SDK that is merely enabled in this shell is no bar to stock wheels.
  are_stock = bool(pair) and not any(wheel.for_ipus for wheel in pair)
  sdk = poplar.find(search_path=not are_stock)
  if not pair and not sdk:
    return _locked("current", python)

  python = python or interpreter.describe("python3")
  cpu = matching.cpu_features()
  if sdk and not pair:
    pair += matching.choose_from_sdk(sdk, python, cpu)
  tensorflow, keras = pair
  matching.check(tensorflow, keras, sdk, python, cpu)
  return Recipe(python, wheels=pair, poplar=sdk)


def _locked(stack: str, python: interpreter.Interpreter | None) -> Recipe:
  """Returns the recipe of a locked stack, finding a Python if none is given."""
  versions = _PYTHONS[stack]
  if python and python.version not in versions:
    raise UserError(
      f"The {stack} stack needs Python {versions}, but got {python}. Unset "
      "PYTHON_BIN_PATH, or choose another --venv-path, to have one found."
    )
  python = python or interpreter.find_or_install(versions)
  return Recipe(python, lock_file=_STACKS / f"{stack}.txt")
