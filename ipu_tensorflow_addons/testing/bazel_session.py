"""A pytest plugin that selects a target's cases, and gives its verdict."""

from __future__ import annotations

import difflib
import inspect
import os
import re
import sys
from typing import Any, Generator

import pytest

from ipu_tensorflow_addons.testing import placement, selection, supervisor


def _unit_of_sharding(name: str, item: pytest.Item) -> str:
  """Returns a name that is equal for the cases that one shard must run.

  pytest numbers the parameters that it cannot name. If they come from a set,
  each shard may number them differently, and some case would run in none.
  """
  callspec = getattr(item, "callspec", None)
  is_numbered = callspec is not None and any(
    re.search(rf"\b{re.escape(argument)}\d", callspec.id)
    for argument in callspec.params
  )
  return name.partition("[")[0] if is_numbered else name


def _case_name(node_id: str) -> str:
  return node_id.partition("::")[2].replace("::", ".")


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


class BazelSession:
  """Runs this shard's cases, and judges whether they tested anything.

  Shards cannot see each other. On IPUs, each must therefore pass a case of its
  own. On the host, the first shard answers for the whole file: if it skips all
  of its share, it tries the other shards' cases until one passes.
  """

  def __init__(self, test_file: str, journal: supervisor.Journal) -> None:
    self._test_file = test_file
    self._journal = journal
    self._names: list[str] = []
    self._shard = int(os.environ.get("TEST_SHARD_INDEX", "0"))
    self._shards = int(os.environ.get("TEST_TOTAL_SHARDS", "1"))
    self._on_ipus = bool(placement.claimed_ipus())
    self._other_shards_cases: list[pytest.Item] = []
    self._must_pass_a_case = True
    self._problem = ""
    self._file_skipped = False
    self._case_has_subtests = False
    self._any_passed = False
    self._any_failed = False
    self._finished = False

  def pytest_addoption(self, parser: pytest.Parser) -> None:
    parser.addoption(
      "--library",
      action="store_true",
      dest="file_is_a_library",
      help="The file is named like a test, but need not have any cases.",
    )

  @pytest.hookimpl(wrapper=True)
  def pytest_cmdline_main(
    self, config: pytest.Config
  ) -> Generator[None, Any, Any]:
    if not config.option.help:
      # pytest has told the names from the values of its options.
      self._names = config.args[config.args.index(self._test_file) + 1 :]
      config.args[:] = [self._test_file]
    # pytest-xdist's workers would know nothing of shards or reserved IPUs.
    if config.pluginmanager.hasplugin("xdist"):
      config.option.numprocesses = 0
    return (yield)

  def pytest_collectreport(self, report: pytest.CollectReport) -> None:
    self._file_skipped |= report.skipped
    self._any_failed |= report.failed

  @pytest.hookimpl(wrapper=True, tryfirst=True)  # After every other plugin.
  def pytest_collection_modifyitems(
    self, config: pytest.Config, items: list[pytest.Item]
  ) -> Generator[None, None, None]:
    yield
    if self._any_failed:
      return
    if items:
      self._select(items)
    elif config.option.file_is_a_library:
      self._must_pass_a_case = False
    elif asked := config.option.keyword or config.option.markexpr:
      self._problem = f"No test case matches {asked!r}."
    elif not self._file_skipped:
      self._problem = _no_tests(self._test_file)

  def _select(self, items: list[pytest.Item]) -> None:
    cases = [(_case_name(item.nodeid), item) for item in items]
    test_filter = os.environ.get("TESTBRIDGE_TEST_ONLY", "")
    try:
      names = selection.select([n for n, _ in cases], self._names, test_filter)
    except selection.SelectionError as error:
      self._problem, names = str(error), []
    units = {name: _unit_of_sharding(name, item) for name, item in cases}
    # Sorted, because each shard may have collected them in another order.
    in_order = sorted({units[name] for name in names})
    own_units = set(in_order[self._shard :: self._shards])
    share = {name for name in names if units[name] in own_units}
    others = set(names) - share
    items[:] = [item for name, item in cases if name in share]
    if self._on_ipus:
      self._must_pass_a_case = bool(items)
    elif self._shard:
      self._must_pass_a_case = False
    else:
      self._other_shards_cases = [i for name, i in cases if name in others]

  @pytest.hookimpl(wrapper=True)
  def pytest_runtestloop(
    self, session: pytest.Session
  ) -> Generator[None, Any, Any]:
    result = yield
    for item in self._other_shards_cases:
      if (
        self._any_passed
        or self._any_failed
        or session.config.option.collectonly
      ):
        break
      session.testscollected += 1
      item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    self._finished = True
    return result

  def pytest_runtest_logstart(self, nodeid: str) -> None:
    self._case_has_subtests = False
    self._journal.start_case(nodeid.rpartition("::")[2])

  def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
    self._any_failed |= report.failed
    if report.failed or report.skipped:
      tag = "failure" if report.failed else "skipped"
      self._journal.note_problem(tag, report.longreprtext)
    # pytest passes a case even if it skips all its subtests, so they decide.
    if hasattr(report, "context"):
      self._case_has_subtests = True
    elif self._case_has_subtests and report.passed:
      return
    # An expected failure shows nothing about whether the IPUs work.
    expected_failure = hasattr(report, "wasxfail") and not self._on_ipus
    if report.when == "call" and (report.passed or expected_failure):
      self._any_passed = True

  def pytest_runtest_logfinish(self) -> None:
    self._journal.finish_case()

  def verdict(self, pytest_status: int) -> supervisor.Verdict:
    """Returns the target's verdict, which is never better than pytest's."""
    if self._problem:
      return self._problem
    if pytest_status not in (
      pytest.ExitCode.OK,
      pytest.ExitCode.NO_TESTS_COLLECTED,
    ):
      return int(pytest_status)
    if self._any_failed:
      return "A case failed, although pytest was made to exit with status 0."
    if not self._finished:
      return "pytest was made to exit before its tests had finished."
    if self._any_passed or not self._must_pass_a_case:
      return 0
    if self._on_ipus:
      where = " of this shard" if self._shards > 1 else ""
      return (
        f"Every selected case{where} was skipped or expected to fail, so "
        "nothing was tested."
      )
    return "Every selected case was skipped, so nothing was tested."
