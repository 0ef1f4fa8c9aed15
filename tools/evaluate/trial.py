"""Installs and tests a package on one Python and one TensorFlow."""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
import signal
import tempfile
import threading
from importlib import metadata
from pathlib import Path

import uv
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import stack, versions
from tools.configure import interpreter
from tools.evaluate.cells import LATEST, STATUSES, Cell, release
from tools.evaluate.job import Job
from tools.evaluate.shell import Shell, Stopped

_CRASH_SIGNALS = {
  signal.SIGABRT,
  signal.SIGBUS,
  signal.SIGFPE,
  signal.SIGILL,
  signal.SIGKILL,
  signal.SIGSEGV,
}
_MAX_DETAIL_LENGTH = 300
_IMPORT = "import importlib, sys; [*map(importlib.import_module, sys.argv[1:])]"
# Variables that start with these would tie a cell to the caller's environment.
_DROPPED_PREFIXES = (
  "PYTHON",
  "BUILD_",
  "RUNFILES_",
  "PYTEST_",
  "VIRTUAL_ENV",
  stack.LEGACY_KERAS,
)
# Found further along PATH, these would test or change another environment.
_PYTHON_TOOLS = ("coverage", "nosetests", "pip", "pip3", "py.test", "pytest")
_NOT_INSTALLED = """#!/bin/sh
echo "${0##*/} is not in this environment. Add it with --with." >&2
exit 127
"""
# Finding a Python is not safe in two threads: it may fork, and it makes the
# first use of `sysconfig`, which has no lock of its own before Python 3.12.
_finding_python = threading.Lock()


class _Verdict(Exception):
  """Ends a cell that cannot pass.

  Attributes:
    reason: A key of `STATUSES`.
    output: What the deciding command printed.
  """

  def __init__(self, reason: str, output: str) -> None:
    super().__init__(reason)
    self.reason = reason
    self.output = output


def evaluate(cell: Cell, job: Job, shell: Shell) -> Cell:
  """Runs a job in a new environment, and returns the cell with its result."""
  with tempfile.TemporaryDirectory(prefix="evaluate-") as scratch:
    environment = _Environment(Path(scratch), shell)
    try:
      environment.install(cell, job)
      reason, output = "passed", environment.test(job)
    except _Verdict as verdict:
      reason, output = verdict.reason, verdict.output
    except Stopped as limit:
      reason, output = str(limit), ""
  last_line = output.strip().split("\n")[-1].strip()
  return dataclasses.replace(
    cell,
    status=STATUSES[reason],
    reason=reason,
    detail=last_line[:_MAX_DETAIL_LENGTH],
    versions=environment.versions,
  )


class _Environment:
  """A cell's virtual environment. A step that fails raises a `_Verdict`.

  Attributes:
    versions: Those of Python and the packages, as far as they are installed.
  """

  def __init__(self, root: Path, shell: Shell) -> None:
    self.versions: dict[str, str] = {}
    self._shell = shell
    self._venv = root / "venv"
    self._test_directory = root / "work"
    self._python = self._venv / "bin/python"
    stand_ins = root / "bin"
    stand_ins.mkdir()
    for name in _PYTHON_TOOLS:
      (stand_ins / name).write_text(_NOT_INSTALLED)
      (stand_ins / name).chmod(0o755)
    inherited = {
      name: value
      for name, value in os.environ.items()
      if not name.startswith(_DROPPED_PREFIXES)
    }
    self._variables = {
      **inherited,
      "PATH": f"{self._python.parent}:{stand_ins}:{os.environ['PATH']}",
      "PYTHONUNBUFFERED": "1",
      "VIRTUAL_ENV": str(self._venv),
      "TMPDIR": str(root),
    }

  def install(self, cell: Cell, job: Job) -> None:
    """Installs the cell's Python and TensorFlow, and the job's packages."""
    python = _find_python(Version(cell.python))
    self.versions["python"] = str(python.version)
    self._venv.mkdir()
    create = ("venv", "--quiet", "--no-project", "--python", python.path, ".")
    self._require("install error", uv.find_uv_bin(), *create)

    version, requirements = release(cell.tensorflow), list(job.requirements)
    if cell.has_tf_keras:
      requirements.append("tf_keras")
      self._variables[stack.LEGACY_KERAS] = "1"
    if version == LATEST:
      # Alone, or the package's own limits could choose an older one.
      self._pip_install("--no-deps", "tensorflow")
      version = self._installed()["tensorflow"].version
      tensorflow = f"tensorflow=={version}"
    else:
      tensorflow = f"tensorflow=={version}.*"
    constraints = self._venv / "limits.txt"
    constraints.write_text("\n".join(versions.undeclared_requirements(version)))
    self._pip_install(
      "--constraint", constraints.name, "--", tensorflow, *requirements
    )
    installed = self._installed()
    for name in sorted(installed):
      self.versions[name] = installed[name].version

  def test(self, job: Job) -> str:
    """Imports the package and runs its tests. Returns what they printed."""
    import_command = (self._python, "-c", _IMPORT)
    status, output = self._run(*import_command, "tensorflow")
    if status:
      raise _Verdict("broken tensorflow", output)
    # Not where the tests run, which may hold a copy of the package's source.
    modules = job.modules or self._top_level_modules(job.name)
    self._require("import error", *import_command, *modules)
    shutil.copytree(job.files, self._test_directory)
    return self._require(
      "test failures", "bash", "-c", job.test, directory=self._test_directory
    )

  def _run(
    self, *command: str | Path, directory: Path | None = None
  ) -> tuple[int, str]:
    return self._shell.run(command, directory or self._venv, self._variables)

  def _require(
    self, reason: str, *command: str | Path, directory: Path | None = None
  ) -> str:
    """Returns a command's output, or ends the cell for `reason` if it fails."""
    status, output = self._run(*command, directory=directory)
    if status:
      # A shell gives 128 more than the number of the signal.
      crashed = -status in _CRASH_SIGNALS or status - 128 in _CRASH_SIGNALS
      raise _Verdict("crash" if crashed else reason, output)
    return output

  def _pip_install(self, *arguments: str) -> None:
    """Installs packages, telling an impossible request from any other error."""
    status, output = self._run(
      uv.find_uv_bin(), "pip", "install", "--python", self._python, *arguments
    )
    if status:
      cause = " ".join(output.partition("hint:")[0].split())
      if unsolved := re.search(r"No solution found.*?(Because.*)", cause):
        raise _Verdict("unsatisfiable", unsolved[1])
      raise _Verdict("install error", output)

  def _installed(self) -> dict[str, metadata.Distribution]:
    """Returns the environment's distributions, by their canonical names."""
    path = [str(folder) for folder in self._venv.glob("lib/*/site-packages")]
    return {
      canonicalize_name(distribution.metadata["Name"]): distribution
      for distribution in metadata.distributions(path=path)
    }

  def _top_level_modules(self, name: str) -> list[str]:
    """Returns the modules and packages that a distribution has installed."""
    distribution = self._installed().get(canonicalize_name(name))
    if distribution is None:
      return []
    matches = [
      re.fullmatch(r"(\w+)(/__init__)?\.py", str(file))
      for file in distribution.files or ()
    ]
    return sorted(match[1] for match in matches if match)


def _find_python(version: Version) -> interpreter.Interpreter:
  """Returns a Python of this minor version, installing one if need be."""
  allowed = SpecifierSet(f">=3.{version.minor},<3.{version.minor + 1}")
  try:
    with _finding_python:
      return interpreter.find_or_install(allowed)
  except UserError as error:
    raise _Verdict("no python", str(error).partition("\n")[0]) from None
