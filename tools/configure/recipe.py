"""Works out what to install from what the user gave, and installs nothing."""

from __future__ import annotations

import dataclasses
import hashlib
from pathlib import Path
from typing import Sequence

from packaging.specifiers import SpecifierSet

from ipu_tensorflow_addons._support.command import UserError
from tools.configure import interpreter, matching, poplar, wheels

_STACKS = Path(__file__).parent / "stacks"
_PYTHONS = {
  "current": SpecifierSet(">=3.11,<3.15"),
  "tf2.6": SpecifierSet(">=3.8,<3.9"),
}


@dataclasses.dataclass(frozen=True)
class Recipe:
  """Everything that goes into an environment."""

  python: interpreter.Interpreter
  requirements: Path
  wheels: Sequence[wheels.Wheel] = ()
  poplar: poplar.Poplar | None = None

  def __str__(self) -> str:
    stack = f"the {self.requirements.stem} stack"
    return f"{' and '.join(map(str, self.wheels)) or stack}, on {self.python}"

  @property
  def identity(self) -> str:
    return digest(
      self.python,
      self.requirements.read_text(),
      *(wheel.fingerprint for wheel in self.wheels),
      self.poplar and self.poplar.fingerprint,
    )


def digest(*parts: object) -> str:
  return hashlib.sha256(ascii(list(map(str, parts))).encode()).hexdigest()[:16]


def plan(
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
  sdk = poplar.find(search_path=not pair or any(w.for_ipus for w in pair))
  if not pair and not sdk:
    return _locked("current", python)

  python = python or interpreter.describe("python3")
  cpu = matching.cpu_features()
  if sdk and not pair:
    pair += matching.choose_from_sdk(sdk, python, cpu)
  matching.check(pair[0], pair[1], sdk, python, cpu)
  return Recipe(python, _STACKS / "tests.in", pair, sdk)


def _locked(stack: str, python: interpreter.Interpreter | None) -> Recipe:
  versions = _PYTHONS[stack]
  if python and python.version not in versions:
    raise UserError(
      f"The {stack} stack needs Python {versions}, but got {python}. Unset "
      "PYTHON_BIN_PATH, or choose another --venv-path, to have one found."
    )
  python = python or interpreter.find_or_install(versions)
  return Recipe(python, _STACKS / f"{stack}.txt")
