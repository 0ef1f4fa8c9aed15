"""Usage: runner TEST_FILE IPUS [NAMES and pytest's options].

Runs one file's tests the way that Bazel expects. `ipu_py_test` calls it.
"""

from __future__ import annotations

import difflib
import gc
import inspect
import os
import sys
from pathlib import Path
from typing import Sequence

import pytest

from ipu_tensorflow_addons.sdk import stack
from ipu_tensorflow_addons.testing import (
  ipu_use,
  isolation,
  placement,
  plugin,
  selection,
)

_PYTEST_OPTIONS = (
  f"--config-file={os.devnull}",
  "--rootdir=.",
  "--import-mode=importlib",
  "--override-ini=consider_namespace_packages=true",
  "--verbose",
  "--no-header",
  "--tb=short",
  "-rs",
  # Bazel keeps the log. Captured output would be lost in a crash or timeout.
  "--capture=no",
  # Of no use in a sandbox, and slow to start or stop.
  "-pno:cacheprovider",
  "-pno:doctest",
  "-pno:pastebin",
  "-pno:stepwise",
  "-pno:unraisableexception",
)


def _case_name(item: pytest.Item) -> str:
  return item.nodeid.partition("::")[2].replace("::", ".")


def _no_tests(test_file: str) -> str:
  """Explains an empty file, with the names that were perhaps meant as tests."""
  module = sys.modules.get(test_file[: -len(".py")].replace("/", "."))
  names = []
  for name, value in vars(module).items() if module else ():
    if getattr(value, "__module__", None) == module.__name__:  # type: ignore[union-attr]
      members = vars(value) if inspect.isclass(value) else ()
      names += [f"{name}.{m}" for m in members if m[0] != "_"] or [name]
  nearest = difflib.get_close_matches("test", names, cutoff=0)
  return (
    f"{test_file} has no tests. A test is a function named test*, or such a "
    "method of a TestCase or of a class named Test*."
    + (f" The nearest names are: {', '.join(nearest)}" if nearest else "")
  )


class _BazelSession:
  """A pytest plugin that selects cases, and judges whether enough ran."""

  def __init__(self, test_file: str) -> None:
    self._test_file = test_file
    self._names: list[str] = []
    self._shard = int(os.environ.get("TEST_SHARD_INDEX", "0"))
    self._shards = int(os.environ.get("TEST_TOTAL_SHARDS", "1"))
    self._problem = ""
    self._other_shards_test = False
    self._any_passed = False

  def pytest_configure(self, config: pytest.Config) -> None:
    # pytest has told the names from the values of its options.
    self._names = config.args[1:]
    del config.args[1:]

  @pytest.hookimpl(trylast=True)
  def pytest_collection_modifyitems(
    self, session: pytest.Session, items: list[pytest.Item]
  ) -> None:
    if session.testsfailed:
      return
    if not items:
      asked = session.config.option.keyword or session.config.option.markexpr
      self._problem = (
        f"No test case matches {asked!r}."
        if asked
        else _no_tests(self._test_file)
      )
      return
    cases = {_case_name(item): item for item in items}
    try:
      test_filter = os.environ.get("TESTBRIDGE_TEST_ONLY", "")
      chosen = selection.select(list(cases), self._names, test_filter)
    except selection.SelectionError as error:
      self._problem, chosen = str(error), []
    items[:] = [cases[name] for name in chosen[self._shard :: self._shards]]
    # Shards cannot see each other, so on IPUs each must pass a case of its own.
    self._other_shards_test = len(items) < len(chosen) and not (
      items and placement.claimed_ipus()
    )

  def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
    if report.when == "call" and (report.passed or hasattr(report, "wasxfail")):
      self._any_passed = True

  def verdict(self, pytest_status: int) -> int | str:
    """Returns the argument for `sys.exit`."""
    if self._problem:
      return self._problem
    if pytest_status not in (
      pytest.ExitCode.OK,
      pytest.ExitCode.NO_TESTS_COLLECTED,
    ):
      return int(pytest_status)
    if self._any_passed or self._other_shards_test:
      return 0
    where = " of this shard" * (self._shards > 1)
    return f"Every selected case{where} was skipped, so nothing was tested."


def run(test_file: str, ipus: int, arguments: Sequence[str]) -> int | str:
  """Returns a status or a message for `sys.exit`."""
  try:
    if ipus:
      placement.claim_ipus(ipus)
  except (placement.NoHardwareError, ValueError) as error:
    print(f"stack: {stack.describe()}\ndevice: none", flush=True)
    return str(error)
  print(*placement.header(), sep="\n", flush=True)

  options = list(_PYTEST_OPTIONS)
  if "XML_OUTPUT_FILE" in os.environ:
    options.append(f"--junitxml={os.environ['XML_OUTPUT_FILE']}")
  if "TEST_TMPDIR" in os.environ:
    options.append(f"--basetemp={os.environ['TEST_TMPDIR']}/pytest")
  os.environ.setdefault("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
  session = _BazelSession(test_file)
  plugins = [plugin, session, ipu_use.IpuUse(ipus)]
  status = pytest.main([*options, test_file, *arguments], plugins)
  return session.verdict(status)


def main() -> None:
  if "TEST_SHARD_STATUS_FILE" in os.environ:
    Path(os.environ["TEST_SHARD_STATUS_FILE"]).touch()
  # Bazel fails a test that leaves this behind, as by calling os._exit(0).
  unfinished = os.environ.get("TEST_PREMATURE_EXIT_FILE")
  if unfinished:
    Path(unfinished).touch()
  gc.set_threshold(isolation.GC_THRESHOLD)
  verdict = run(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
  gc.freeze()  # Or Python takes a second to collect TensorFlow as it exits.
  if unfinished:
    Path(unfinished).unlink()
  sys.stdout.flush()  # A sweep reports the last line, so the verdict is last.
  sys.exit(verdict)


if __name__ == "__main__":
  main()
