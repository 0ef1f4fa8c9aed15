"""Keeps the built-in IPU model away from the tests that run on the host.

Installing the model patches Keras for the rest of the process. A test file asks
for the model by importing `conformance.fixtures`. Plain pytest collects and
runs those files only after all the others, and Bazel has them in targets of
their own. Either way, each host test checks that the model is absent.
"""

from __future__ import annotations

import ast
import functools
import sys
from pathlib import Path
from typing import Any, Generator, Iterator

import pytest

from ipu_tensorflow_addons.sdk import stack
from ipu_tensorflow_addons.testing import bazel_session, placement

pytest_plugins = [
  "ipu_tensorflow_addons.testing.plugin",
  "ipu_tensorflow_addons.testing.tensorflow_plugin",
]

collect_ignore_glob = ["*_hardware_test.py"]

_FIXTURES = "conformance.fixtures"


def _imports(source: bytes) -> Iterator[str]:
  """Yields the full names that a module imports at its top level."""
  for node in ast.parse(source).body:
    if isinstance(node, ast.Import):
      yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
      yield from (f"{node.module}.{alias.name}" for alias in node.names)


@functools.lru_cache(maxsize=None)
def _needs_the_model(path: Path) -> bool:
  """Returns whether a test file imports the module that installs the model."""
  try:
    names = list(_imports(path.read_bytes()))
  except (OSError, SyntaxError, ValueError):  # pytest will report it.
    return False
  return any(f"{name}.".startswith(f"{_FIXTURES}.") for name in names)


class _Postponed(pytest.Module):
  """Stands for a file that must not be imported yet."""

  def collect(self) -> list[pytest.Item]:
    return []


class _HostTestsFirst:
  """Collects and runs the model's tests once the host's have finished."""

  def __init__(self) -> None:
    self._postponed: list[str] = []
    self._postponing = False
    self._folders: dict[Path, pytest.Collector | None] = {}

  @pytest.hookimpl(tryfirst=True)
  def pytest_collection(self, session: pytest.Session) -> bool | None:
    config = session.config
    postponed = [
      argument
      for argument in config.args
      if _needs_the_model(Path(argument.partition("::")[0]))
    ]
    others = [argument for argument in config.args if argument not in postponed]
    # pytest-xdist needs every case to be collected at the start.
    distributed = config.getoption("dist", "no") != "no" or hasattr(
      config, "workerinput"
    )
    if not others or config.option.collectonly or distributed:
      return None
    self._postponed, self._postponing = postponed, True
    session.perform_collect(others)
    self._postponing = False
    return True

  @pytest.hookimpl(wrapper=True)
  def pytest_collect_directory(self, path: Path) -> Generator[None, Any, Any]:
    # The fixtures of a conftest.py belong to the first node of its folder.
    return self._folders.setdefault(path, (yield))

  @pytest.hookimpl(tryfirst=True)
  def pytest_pycollect_makemodule(
    self, module_path: Path, parent: pytest.Collector
  ) -> pytest.Module | None:
    if self._postponing and _needs_the_model(module_path):
      return _Postponed.from_parent(parent, path=module_path)
    return None

  def pytest_collectstart(self, collector: pytest.Collector) -> None:
    # pytest also makes modules for the neighbours of the files it was given.
    if isinstance(collector, _Postponed):
      self._postponed.append(str(collector.path))

  @pytest.hookimpl(wrapper=True)
  def pytest_runtestloop(
    self, session: pytest.Session
  ) -> Generator[None, Any, Any]:
    result = yield
    if self._postponed:
      host_cases = session.testscollected
      session.perform_collect(list(dict.fromkeys(self._postponed)))
      session.testscollected += host_cases
      self._run(session)
    return result

  def _run(self, session: pytest.Session) -> None:
    """Runs the cases that have just been collected.

    pytest's own loop would take an earlier failure for a collection error.
    """
    for item, following in zip(session.items, [*session.items[1:], None]):
      item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
      if session.shouldfail:
        raise session.Failed(session.shouldfail)
      if session.shouldstop:
        raise session.Interrupted(session.shouldstop)


class _NoModelInHostTests:
  """Fails a host test of ours that finds the built-in model installed."""

  @pytest.hookimpl(wrapper=True, tryfirst=True)
  def pytest_runtest_teardown(
    self, item: pytest.Item
  ) -> Generator[None, None, None]:
    yield
    folders = item.config.getini("stock_keras_paths")
    if (
      "keras.ipu" in sys.modules
      and any(folder in item.path.parents for folder in folders)
      and not _needs_the_model(item.path)
    ):
      pytest.fail(
        "This host test ran with the built-in IPU model installed. A file "
        f"that needs the model must import {_FIXTURES} at its top level, and "
        "be among the MODEL_TESTS of its BUILD file. With pytest-xdist, run "
        "such files in a command of their own.",
        pytrace=False,
      )


def pytest_addoption(parser: pytest.Parser) -> None:
  parser.addini(
    "stock_keras_paths",
    "folders whose host tests fail if the built-in IPU model is installed",
    type="paths",
  )


def pytest_configure(config: pytest.Config) -> None:
  if placement.on_ipu() or stack.has_sdk():
    return
  config.pluginmanager.register(_NoModelInHostTests())
  # Bazel's runner selects among all of a target's cases, so none can wait.
  plugins = config.invocation_params.plugins or ()
  if not any(isinstance(p, bazel_session.BazelSession) for p in plugins):
    config.pluginmanager.register(_HostTestsFirst())
