"""Installs a recipe into a virtual environment, and tries the result."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path

import uv

from ipu_tensorflow_addons._support.command import UserError, say
from ipu_tensorflow_addons.sdk import flags, poplar
from tools.configure.recipe import Recipe

_LINES_OF_EVIDENCE = 8


def install(recipe: Recipe, venv: Path) -> None:
  """Installs into `venv`, making it a virtual environment if it is not one."""
  if not (venv / "pyvenv.cfg").exists():
    options = ["--quiet", "--no-project", "--allow-existing"]
    _uv("venv", *options, "--python", recipe.python.path, venv)
  with tempfile.TemporaryDirectory() as scratch:
    # uv splits the path of a requirement file at spaces, so this one has none.
    Path(scratch, "requirements.txt").write_text(recipe.requirements)
    options = [f"--directory={scratch}", "--requirement=requirements.txt"]
    for wheel in recipe.wheels:
      Path(scratch, wheel.standard_name).symlink_to(wheel.path)
      options += [wheel.standard_name, f"--reinstall-package={wheel.project}"]
    # Sandboxed tests cannot write bytecode, and would compile on every import.
    options.append("--compile-bytecode")
    _uv("pip", "install", "--python", venv / "bin/python", *options)


def probe(recipe: Recipe, venv: Path) -> None:
  """Checks that TensorFlow imports, in another process since it may abort."""
  say("Checking that TensorFlow imports")
  environment = {
    name: value
    for name, value in os.environ.items()
    # Tests see neither, and the flags could switch off Poplar's own check.
    if name not in ("PYTHONPATH", flags.VARIABLE)
  }
  if recipe.poplar:
    environment.update(recipe.poplar.environment)
  result = subprocess.run(
    [venv / "bin/python", "-c", "import tensorflow, keras"],
    cwd=venv,
    env=environment,
    stdin=subprocess.DEVNULL,
    capture_output=True,
    text=True,
    errors="replace",
    check=False,
  )
  if result.returncode == 0:
    return
  mismatch = re.search(f"{poplar.PACKAGE_MISMATCH}.*", result.stderr, re.DOTALL)
  if mismatch:
    raise UserError(
      f"{recipe.wheels[0]} was built for another Poplar than {recipe.poplar}. "
      f"Use wheels and Poplar from the same SDK.\n{_evidence(mismatch[0])}"
    )
  raise UserError(
    f"TensorFlow does not import (status {result.returncode}) with {recipe}. "
    f"Check that they are built for this machine.\n{_evidence(result.stderr)}"
  )


def _evidence(log: str) -> str:
  """Returns the end of a log, without the frames of any traceback."""
  lines = [
    line
    for line in log.splitlines()
    if not line.startswith(("  ", "Traceback"))
  ]
  return "\n".join("  " + line for line in lines[-_LINES_OF_EVIDENCE:])


def _uv(*arguments: str | Path) -> None:
  """Runs uv, which prints its own progress and errors."""
  if subprocess.run([uv.find_uv_bin(), *arguments], check=False).returncode:
    raise UserError(
      "The installation failed, for the reason above. If the package index is "
      "out of reach, set UV_DEFAULT_INDEX to a mirror."
    )
