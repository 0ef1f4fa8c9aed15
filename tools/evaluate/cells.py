"""Evaluates a package on one Python and one TensorFlow."""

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
from typing import Sequence

import uv
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import limits
from tools.configure import interpreter
from tools.evaluate import limited
from tools.evaluate.job import Job
from tools.evaluate.options import LATEST

OK, FAIL, SKIP, KILL = "ok", "fail", "skip", "kill"
STATUSES = {
  "passed": OK,
  "no python": SKIP,
  "unsatisfiable": SKIP,
  "broken tensorflow": SKIP,
  "install error": FAIL,
  "import error": FAIL,
  "test failures": FAIL,
  "crash": FAIL,
  limited.TIME_LIMIT: KILL,
  limited.LOG_LIMIT: KILL,
}

# Each Python, and the first TensorFlow that gets it by default.
_PYTHONS = {"3.8": "0", "3.10": "2.8", "3.11": "2.12", "3.12": "2.16"}
_FATAL = {
  signal.SIGABRT,
  signal.SIGBUS,
  signal.SIGFPE,
  signal.SIGILL,
  signal.SIGKILL,
  signal.SIGSEGV,
}
_IMPORT = "import importlib, sys; [*map(importlib.import_module, sys.argv[1:])]"
_LEAKS = ("PYTHON", "BUILD_", "RUNFILES_", "PYTEST_", "VIRTUAL_ENV")
# Found further along PATH, these would test or change another environment.
_PYTHON_TOOLS = ("coverage", "nosetests", "pip", "pip3", "py.test", "pytest")
_NOT_INSTALLED = """#!/bin/sh
echo "${0##*/} is not in this environment. Add it with --with." >&2
exit 127
"""
# Finding a Python is not safe in two threads: it may fork, and it makes the
# first use of `sysconfig`, which has no lock of its own before Python 3.12.
_finding_python = threading.Lock()


@dataclasses.dataclass
class Cell:
  """A place in the matrix. It has no status until it has run.

  Attributes:
    python: The version asked for.
    tensorflow: Likewise.
    status: One of the values of `STATUSES`.
    reason: One of its keys.
    detail: The last line that the deciding command printed.
    versions: Of Python, and of everything that was installed.
    seconds: How long it took.
    log: The end of its log, unless it passed.
  """

  python: str
  tensorflow: str
  status: str = ""
  reason: str = ""
  detail: str = ""
  versions: dict[str, str] = dataclasses.field(default_factory=dict)
  seconds: float = 0
  log: str = ""

  @property
  def name(self) -> str:
    return f"TensorFlow {self.tensorflow}, Python {self.python}"

  @property
  def log_file(self) -> str:
    return f"tensorflow-{self.tensorflow}-python-{self.python}.log"


def matrix(
  pythons: Sequence[str] | None, tensorflows: Sequence[str]
) -> list[Cell]:
  def suited(tensorflow: str) -> list[str]:
    return [
      python
      for python, first in _PYTHONS.items()
      if tensorflow == LATEST or Version(tensorflow) >= Version(first)
    ][-1:]

  return [Cell(p, t) for t in tensorflows for p in pythons or suited(t)]


class _Verdict(Exception):
  """Ends a cell, with a reason and the output that shows it."""


def evaluate(cell: Cell, job: Job, shell: limited.Shell) -> Cell:
  """Returns a copy of the cell, with its result."""
  cell = dataclasses.replace(cell, versions={})
  with tempfile.TemporaryDirectory(prefix="evaluate-") as scratch:
    try:
      cell.reason = "passed"
      output = _Environment(Path(scratch), shell).try_out(cell, job)
    except _Verdict as verdict:
      cell.reason, output = verdict.args
    except limited.Stopped as stop:
      cell.reason, output = str(stop), ""
  cell.status = STATUSES[cell.reason]
  cell.detail = output.strip().rpartition("\n")[2].strip()[:300]
  return cell


class _Environment:
  def __init__(self, root: Path, shell: limited.Shell) -> None:
    self._shell = shell
    self._venv, self._directory = root / "venv", root / "work"
    self._python = self._venv / "bin/python"
    stand_ins = root / "bin"
    stand_ins.mkdir()
    for name in _PYTHON_TOOLS:
      (stand_ins / name).write_text(_NOT_INSTALLED)
      (stand_ins / name).chmod(0o755)
    self._variables = {
      **{k: v for k, v in os.environ.items() if not k.startswith(_LEAKS)},
      "PATH": f"{self._python.parent}:{stand_ins}:{os.environ['PATH']}",
      "PYTHONUNBUFFERED": "1",
      "VIRTUAL_ENV": str(self._venv),
      "TMPDIR": str(root),
    }

  def try_out(self, cell: Cell, job: Job) -> str:
    """Returns what the tests printed, if they pass."""
    shutil.copytree(job.files, self._directory)
    self._install(cell, job)
    importing = (self._python, "-c", _IMPORT)
    status, output = self._run(*importing, "tensorflow")
    if status:
      raise _Verdict("broken tensorflow", output)
    # Not where the tests run, which may hold a copy of the package's source.
    modules = job.modules or self._top_level_modules(job.name)
    self._require("import error", *importing, *modules)
    return self._require(
      "test failures", "bash", "-c", job.test, directory=self._directory
    )

  def _run(
    self, *command: str | Path, directory: Path | None = None
  ) -> tuple[int, str]:
    return self._shell.run(command, directory or self._venv, self._variables)

  def _require(
    self, reason: str, *command: str | Path, directory: Path | None = None
  ) -> str:
    status, output = self._run(*command, directory=directory)
    if status:
      # A shell gives 128 more than the number of the signal.
      crashed = -status in _FATAL or status - 128 in _FATAL
      raise _Verdict("crash" if crashed else reason, output)
    return output

  def _install(self, cell: Cell, job: Job) -> None:
    minor = int(cell.python[2:])
    try:
      versions = SpecifierSet(f">=3.{minor},<3.{minor + 1}")
      with _finding_python:
        python = interpreter.find_or_install(versions)
    except UserError as error:
      raise _Verdict("no python", str(error).partition("\n")[0]) from None
    cell.versions["python"] = str(python.version)
    self._venv.mkdir()
    create = ("venv", "--quiet", "--no-project", "--python", python.path, ".")
    self._require("install error", uv.find_uv_bin(), *create)

    version, tensorflow = cell.tensorflow, f"tensorflow=={cell.tensorflow}.*"
    if version == LATEST:
      # Alone, or the package's own limits could choose an older one.
      self._pip_install("--no-deps", "tensorflow")
      version = self._versions()["tensorflow"]
      tensorflow = f"tensorflow=={version}"
    constraints = self._venv / "limits.txt"
    constraints.write_text("\n".join(limits.undeclared(version)))
    self._pip_install(
      "--constraint", constraints.name, "--", tensorflow, *job.requirements
    )
    cell.versions.update(self._versions())

  def _pip_install(self, *arguments: str) -> None:
    status, output = self._run(
      uv.find_uv_bin(), "pip", "install", "--python", self._python, *arguments
    )
    if status:
      cause = " ".join(output.partition("hint:")[0].split())
      if unsolved := re.search(r"No solution found.*?(Because.*)", cause):
        raise _Verdict("unsatisfiable", unsolved[1])
      raise _Verdict("install error", output)

  def _versions(self) -> dict[str, str]:
    found = {
      canonicalize_name(d.metadata["Name"]): d for d in self._installed()
    }
    return {name: found[name].version for name in sorted(found)}

  def _installed(self) -> list[metadata.Distribution]:
    path = list(map(str, self._venv.glob("lib/*/site-packages")))
    return list(metadata.distributions(path=path))

  def _top_level_modules(self, name: str) -> list[str]:
    paths = [
      str(file)
      for distribution in self._installed()
      if canonicalize_name(distribution.metadata["Name"])
      == canonicalize_name(name)
      for file in distribution.files or ()
    ]
    modules = (re.fullmatch(r"(\w+)(/__init__)?\.py", path) for path in paths)
    return sorted(module[1] for module in modules if module)
