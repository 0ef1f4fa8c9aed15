"""Installs a recipe into a virtual environment, and tries the result."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator

import uv

from ipu_tensorflow_addons._support.command import UserError, say
from ipu_tensorflow_addons.sdk import flags, poplar, stack
from tools.configure import requirements
from tools.configure.recipe import Recipe

_LINES_OF_EVIDENCE = 8
_USE_A_MIRROR = (
  "If the package index is out of reach, set UV_DEFAULT_INDEX to a mirror."
)


def install(recipe: Recipe, venv: Path) -> None:
  """Installs into `venv`, making it a virtual environment if it is not one."""
  if not (venv / "pyvenv.cfg").exists():
    options = ["--quiet", "--no-project", "--allow-existing"]
    _uv("venv", *options, "--python", recipe.python.path, venv)
  # uv splits the path of a requirements file at spaces, so ours have none.
  with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    scratch = Path(folder)

    def option(name: str, text: str) -> str:
      """Returns the option that gives uv a file with this text."""
      with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        file.write(os.fsencode(text))
      return f"--{name}={file.name}"

    # Sandboxed tests cannot write bytecode, and would compile on every import.
    command = ["pip", "install", "--compile-bytecode"]
    command += [f"--python={venv}/bin/python"]
    command += [option("requirement", recipe.requirements)]
    for wheel in recipe.wheels:
      (scratch / wheel.standard_name).symlink_to(wheel.path)
      command.append(str(scratch / wheel.standard_name))

    first = [f"--reinstall-package={wheel.project}" for wheel in recipe.wheels]
    if recipe.lock_file:
      kind = "requirement" if recipe.is_for_our_workspace else "constraint"
      first.append(option(kind, recipe.locked_versions))
    _uv(*command, *first)
    _choose_keras(recipe, venv)

    # uv keeps the versions that it finds installed, wherever the user's allow.
    if recipe.users.files:
      includes = "\n".join(f"-r {path}" for path in recipe.users.files)
      _uv(
        *command,
        option("requirement", includes),
        option("override", "\n".join(_overrides(recipe, scratch))),
        advice="Correct the files of -r, or what they ask for.",
      )


def _choose_keras(recipe: Recipe, venv: Path) -> None:
  """Has every Python of a tf_keras stack start with TensorFlow's switch set."""
  for site in venv.glob("lib/python*/site-packages"):
    switch = site / "ipu_addons_tf_keras.pth"
    if recipe.lock_file and recipe.lock_file.stem == "tf_keras":
      switch.write_text(
        f"import os; os.environ.setdefault({stack.LEGACY_KERAS!r}, '1')\n"
      )
    else:
      switch.unlink(missing_ok=True)


def _overrides(recipe: Recipe, wheel_folder: Path) -> Iterator[str]:
  """Yields the lines that replace the user's requirements where we must."""
  yield from recipe.users.raised
  chosen = [
    f"{wheel.project} @ {(wheel_folder / wheel.standard_name).as_uri()}"
    for wheel in recipe.wheels
  ]
  chosen += recipe.locked_versions.splitlines()
  for name in requirements.PROVIDED:
    lines = [line for line in chosen if requirements.project_name(line) == name]
    yield from lines or [f"{name} ; sys_platform == 'none'"]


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


def _uv(*arguments: str | Path, advice: str = _USE_A_MIRROR) -> None:
  """Runs uv, which prints its own progress and errors."""
  if subprocess.run([uv.find_uv_bin(), *arguments], check=False).returncode:
    raise UserError(f"The installation failed, for the reason above. {advice}")
