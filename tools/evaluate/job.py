"""What to install and run in every cell."""

from __future__ import annotations

import argparse
import hashlib
import shutil
import zipfile
from pathlib import Path
from typing import NamedTuple, Sequence

from packaging import utils
from packaging.requirements import InvalidRequirement, Requirement

from ipu_tensorflow_addons._support.command import UserError
from tools.wheel import build_pip_package

_OURS = "ipu_tensorflow_addons"
_OUR_TEST = "pytest -q tests conformance"
_OUR_EXTRAS = ["absl-py", "hypothesis", "matplotlib", "pytest>=8.1"]
_OUR_MODULES = [f"{_OURS}.keras", f"{_OURS}.v1"]
_OUR_SETTINGS = """[pytest]
addopts = --import-mode=importlib
python_files = *_test.py
pythonpath = .
stock_keras_paths = .
"""
_JUNK = shutil.ignore_patterns("__pycache__", ".git")


class Job(NamedTuple):
  """A package and its tests.

  Attributes:
    title: What reports call the package.
    name: Its distribution's name.
    requirements: The package, and what its tests need.
    modules: What must import. If none, the package's top-level modules.
    test: The shell command.
    files: What the command finds in its directory.
    fingerprint: Changes with anything that could change a cell's result.
  """

  title: str
  name: str
  requirements: Sequence[str]
  modules: Sequence[str]
  test: str
  files: Path
  fingerprint: str


def prepare(asked: argparse.Namespace, workspace: Path, scratch: Path) -> Job:
  """Takes a copy of everything, so that every cell gets the same."""
  package = asked.package or str(build_pip_package.build(scratch))
  if package.lower().endswith(".whl") and "://" not in package:
    wheel = _copy_wheel(Path(package).expanduser(), scratch / "wheel")
    title, name, package = wheel.name, wheel.name.partition("-")[0], str(wheel)
  else:
    title, name = package, _requirement(package).name
  extras = [str(_requirement(extra)) for extra in asked.extras]
  modules, test, files = asked.modules, asked.test, scratch / "files"
  files.mkdir()
  if utils.canonicalize_name(name) == utils.canonicalize_name(_OURS):
    _copy_our_tests(workspace, files)
    extras += _OUR_EXTRAS
    modules, test = modules or _OUR_MODULES, test or _OUR_TEST
  if not (test or "").strip():
    raise UserError(f"Give the command that tests {title}, with --test.")
  for path in asked.copies:
    _copy(path, files / path.resolve().name)

  limits = asked.time_limit, asked.log_limit
  digest = hashlib.sha256(repr((title, extras, modules, test, limits)).encode())
  for path in sorted(filter(Path.is_file, scratch.rglob("*"))):
    digest.update(bytes(path.relative_to(scratch)) + path.read_bytes())
  requirements = [package, *extras]
  return Job(
    title, name, requirements, modules, test, files, digest.hexdigest()
  )


def _requirement(text: str) -> Requirement:
  try:
    return Requirement(text)
  except InvalidRequirement:
    raise UserError(
      f"{text!r} is not a .whl file, or a requirement such as 'name>=1.0'."
    ) from None


def _copy_wheel(path: Path, directory: Path) -> Path:
  if not path.is_file():
    raise UserError(f"There is no wheel at {path}.")
  try:
    utils.parse_wheel_filename(path.name)
    zipfile.ZipFile(path).close()
  except (ValueError, zipfile.BadZipFile) as error:
    raise UserError(
      f"{path} is not a wheel: {error}. Build it again, and keep its name."
    ) from None
  directory.mkdir()
  return Path(shutil.copy(path, directory))


def _copy(source: Path, copy: Path) -> None:
  if not source.exists():
    raise UserError(f"There is nothing to --copy at {source}.")
  if source.is_dir():
    shutil.copytree(source, copy, ignore=_JUNK, dirs_exist_ok=True)
  else:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, copy)


def _copy_our_tests(workspace: Path, directory: Path) -> None:
  """Copies them without the package, so that they import the installed one."""
  for source, copy, pattern in [
    (_OURS, "tests", "*_test.py"),
    ("conformance", "conformance", "*.py"),
  ]:
    for path in (workspace / source).rglob(pattern):
      needs_the_toolkit = "\nfrom tools." in path.read_text()
      if not needs_the_toolkit and not path.name.endswith("_hardware_test.py"):
        _copy(path, directory / copy / path.relative_to(workspace / source))
  # It runs the host's tests on stock Keras, and only then the model's.
  _copy(workspace / "conftest.py", directory / "conftest.py")
  (directory / "pytest.ini").write_text(_OUR_SETTINGS)
