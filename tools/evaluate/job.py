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
from tools.toolbox import project
from tools.wheel import build_pip_package

_OURS = "ipu_tensorflow_addons"
# Plain pytest runs the exhaustive cases as well as the quick ones.
_OUR_TEST = "pytest -q tests conformance"
_OUR_MODULES = [f"{_OURS}.keras", f"{_OURS}.v1"]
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


def prepare_job(
  options: argparse.Namespace, workspace: Path, scratch: Path
) -> Job:
  """Returns the job that the command line asks for.

  It copies the wheel and the tests into `scratch`, so that every cell gets the
  same even if the workspace changes meanwhile.
  """
  package = options.package or str(build_pip_package.build(scratch))
  if package.lower().endswith(".whl") and "://" not in package:
    wheel = _copy_wheel(Path(package).expanduser(), scratch / "wheel")
    package = str(wheel)
    title, name = wheel.name, wheel.name.partition("-")[0]
  else:
    title, name = package, _requirement(package).name
  extras = [str(_requirement(extra)) for extra in options.extras]
  modules, test = options.modules, options.test
  files = scratch / "files"
  files.mkdir()
  if utils.canonicalize_name(name) == utils.canonicalize_name(_OURS):
    _copy_our_tests(workspace, files)
    extras += project.package_test_requirements()
    modules, test = modules or _OUR_MODULES, test or _OUR_TEST
  if not (test or "").strip():
    raise UserError(f"Give the command that tests {title}, with --test.")
  for path in options.copies:
    _copy(path, files / path.resolve().name)

  limits = options.time_limit, options.log_limit
  fingerprint = _fingerprint((title, extras, modules, test, limits), scratch)
  return Job(title, name, [package, *extras], modules, test, files, fingerprint)


def _fingerprint(settings: object, directory: Path) -> str:
  """Returns a hash of the settings, and of every file under `directory`."""
  digest = hashlib.sha256(repr(settings).encode())
  for path in sorted(filter(Path.is_file, directory.rglob("*"))):
    digest.update(bytes(path.relative_to(directory)) + path.read_bytes())
  return digest.hexdigest()


def _requirement(text: str) -> Requirement:
  try:
    return Requirement(text)
  except InvalidRequirement:
    raise UserError(
      f"{text!r} is not a .whl file, or a requirement such as 'name>=1.0'."
    ) from None


def _copy_wheel(path: Path, directory: Path) -> Path:
  """Checks that a file is a wheel, and returns a copy in a new `directory`."""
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
  """Copies a file or a directory, without its caches and history."""
  if not source.exists():
    raise UserError(f"There is nothing to --copy at {source}.")
  if source.is_dir():
    shutil.copytree(source, copy, ignore=_JUNK, dirs_exist_ok=True)
  else:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, copy)


def _copy_our_tests(workspace: Path, directory: Path) -> None:
  """Copies our tests without the package, so they import the installed one."""
  for source, copy, pattern in [
    (_OURS, "tests", "*_test.py"),
    (_OURS, "tests", "*_test.txt"),
    ("conformance", "conformance", "*.py"),
  ]:
    for path in (workspace / source).rglob(pattern):
      needs_the_toolkit = "\nfrom tools." in path.read_text()
      if not needs_the_toolkit and not path.name.endswith("_hardware_test.py"):
        _copy(path, directory / copy / path.relative_to(workspace / source))
  # These hold pytest's settings, and run the host's tests before the model's.
  for name in ("pyproject.toml", "conftest.py"):
    _copy(workspace / name, directory / name)
