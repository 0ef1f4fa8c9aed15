"""A pytest plugin that selects a Bazel target's cases, and gives its verdict.

Bazel shows only whether a target passed. So a target must fail wherever pytest
would, and also where pytest would report that it had tested nothing.
"""

from __future__ import annotations

import difflib
import inspect
import os
import sys
from pathlib import PurePath
from typing import Any, Generator, Sequence

import pytest

from ipu_tensorflow_addons._support import import_hook
from ipu_tensorflow_addons.testing import (
  placement,
  selection,
  sharding,
  suites,
  supervisor,
)


class BazelSession:
  """Runs this shard's cases, and judges whether they tested anything.

  The target must pass a case, and so must each of its files, unless the user
  has picked some cases.

  Shards cannot see each other. On IPUs, each must therefore pass a case of its
  own. On the host, the first shard answers for the whole target: if it skips
  all of its share, it tries the other shards' cases until one passes.
  """

  def __init__(
    self, test_files: Sequence[str], journal: supervisor.Journal
  ) -> None:
    self._test_files = list(test_files)
    self._journal = journal
    self._shard = sharding.Shard.from_environment()
    self._on_ipus = bool(placement.claimed_ipus())

    # What --test_arg and --test_filter ask for.
    self._names: list[str] = []
    self._filter = os.environ.get("TESTBRIDGE_TEST_ONLY", "")

    # What collection finds.
    self._deselected: list[pytest.Item] = []
    self._skipped_files: set[str] = set()
    self._problem = ""
    self._other_shards_cases: list[pytest.Item] = []
    self._must_pass_a_case = True
    self._files_that_must_pass: set[str] = set()

    # What the run finds.
    self._case_has_subtests = False
    self._files_that_passed: set[str] = set()
    self._any_failed = False
    self._finished = False

  def pytest_addoption(self, parser: pytest.Parser) -> None:
    group = parser.getgroup("ipu_py_test", "options that ipu_py_test passes")
    group.addoption(
      "--library",
      action="store_true",
      dest="file_is_a_library",
      help="The file is named like a test, but need not have any cases.",
    )
    group.addoption(
      "--suite-share",
      type=suites.Share,
      default=suites.Share.QUICK,
      help="Which cases this target runs, by their mark `exhaustive`.",
    )
    group.addoption(
      "--without-tensorflow",
      action="store_true",
      help="Fail if TensorFlow is imported.",
    )

  @pytest.hookimpl(wrapper=True)
  def pytest_cmdline_main(
    self, config: pytest.Config
  ) -> Generator[None, Any, Any]:
    if not config.option.help:
      # pytest has told the names of cases from the values of its options.
      end = config.args.index(self._test_files[0]) + len(self._test_files)
      self._names = config.args[end:]
      config.args[:] = self._test_files
    # pytest-xdist's workers would know nothing of shards or reserved IPUs.
    if config.pluginmanager.hasplugin("xdist"):
      config.option.numprocesses = 0
    return (yield)

  def pytest_configure(self, config: pytest.Config) -> None:
    if config.option.without_tensorflow:
      import_hook.before_tensorflow(self._refuse_tensorflow, first=True)

  def _refuse_tensorflow(self) -> None:
    self._problem = (
      "This test imports TensorFlow. Remove `tensorflow = False` from its "
      "target."
    )
    raise pytest.UsageError(self._problem)

  def pytest_collectreport(self, report: pytest.CollectReport) -> None:
    self._any_failed |= report.failed
    if report.skipped:
      self._skipped_files.add(_file_of(report.nodeid))

  def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
    self._deselected += items

  @pytest.hookimpl(wrapper=True, tryfirst=True)  # After every other plugin.
  def pytest_collection_modifyitems(
    self, config: pytest.Config, items: list[pytest.Item]
  ) -> Generator[None, None, None]:
    yield
    if self._any_failed:
      return
    try:
      items[:] = self._select(config, items)
    except selection.SelectionError as error:
      self._problem = str(error)
      items.clear()

  def _select(
    self, config: pytest.Config, items: list[pytest.Item]
  ) -> list[pytest.Item]:
    """Returns the cases to run, and notes what they have to show."""
    share = config.option.suite_share
    all_cases = items + self._deselected
    self._check_for_empty_files(config, all_cases)
    if not all_cases:
      self._must_pass_a_case = not config.option.file_is_a_library
      return []
    suites.check(share, all_cases)

    expression = config.option.keyword or config.option.markexpr
    if not items and config.option.file_is_a_library:
      self._must_pass_a_case = False
      return []
    if not items:
      raise selection.SelectionError(f"No test case matches {expression!r}.")
    requested = self._requested(items)
    chosen = [item for item in requested if share.has(item)]
    if not chosen:
      raise selection.SelectionError(
        "The cases that match are in the other suite. "
        + share.how_to_run_the_rest()
      )
    if left := [item for item in requested if not share.has(item)]:
      config.hook.pytest_deselected(items=left)

    # NAME answers for each file, so NAME.exhaustive need not.
    user_picked = self._names or self._filter or expression
    if not user_picked and share is not suites.Share.MARKED:
      files = {_file_of(item.nodeid) for item in chosen}
      self._files_that_must_pass = files | self._skipped_files
    return self._take_this_shards(chosen)

  def _check_for_empty_files(
    self, config: pytest.Config, cases: list[pytest.Item]
  ) -> None:
    """Raises SelectionError if a file that is meant to have tests has none."""
    if config.option.file_is_a_library:
      return
    first, *others = self._test_files
    # A further test_*.py may only be a helper with an unlucky name.
    expected = [first, *(file for file in others if file.endswith("_test.py"))]
    found = {_file_of(item.nodeid) for item in cases} | self._skipped_files
    for file in expected:
      if file not in found:
        raise selection.SelectionError(_explain_empty_file(file))

  def _requested(self, items: list[pytest.Item]) -> list[pytest.Item]:
    """Returns the cases that --test_arg and --test_filter ask for."""
    names = [self._name_of(item) for item in items]
    requested = set(selection.select(names, self._names, self._filter))
    return [item for name, item in zip(names, items) if name in requested]

  def _name_of(self, item: pytest.Item) -> str:
    """Returns `Class.method`, after the file's name if there are several."""
    file, _, case = item.nodeid.partition("::")
    name = case.replace("::", ".")
    if len(self._test_files) > 1:
      return f"{PurePath(file).stem}.{name}"
    return name

  def _take_this_shards(self, items: list[pytest.Item]) -> list[pytest.Item]:
    own, others = self._shard.split(items)
    answers_for_target = self._shard.total == 1 or (
      self._shard.number == 0 and not self._on_ipus
    )
    if answers_for_target:
      self._other_shards_cases = others
    else:
      self._must_pass_a_case = self._on_ipus and bool(own)
      self._files_that_must_pass &= self._skipped_files
    return own

  @pytest.hookimpl(wrapper=True)
  def pytest_runtestloop(
    self, session: pytest.Session
  ) -> Generator[None, Any, Any]:
    result = yield
    for item in self._other_shards_cases:
      if self._any_failed or session.config.option.collectonly:
        break
      if not self._files_that_passed or (
        _file_of(item.nodeid) in self._untested_files()
      ):
        session.testscollected += 1
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    self._finished = True
    return result

  def pytest_runtest_logstart(self, nodeid: str) -> None:
    self._case_has_subtests = False
    self._journal.start_case(_file_of(nodeid), nodeid.rpartition("::")[2])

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
      self._files_that_passed.add(_file_of(report.nodeid))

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

    skipped = "skipped or expected to fail" if self._on_ipus else "skipped"
    if self._must_pass_a_case and not self._files_that_passed:
      in_a_shard = self._on_ipus and self._shard.total > 1
      cases = "selected case of this shard" if in_a_shard else "selected case"
      return f"Every {cases} was {skipped}, so nothing was tested."
    if untested := self._untested_files():
      files = ", ".join(sorted(untested))
      return f"Every case of {files} was {skipped}, so nothing was tested."
    return 0

  def _untested_files(self) -> set[str]:
    return self._files_that_must_pass - self._files_that_passed


def _file_of(node_id: str) -> str:
  return node_id.partition("::")[0]


def _explain_empty_file(test_file: str) -> str:
  """Says that a file has no tests, and names what was perhaps meant as one."""
  module_name = test_file[: -len(".py")].replace("/", ".")
  module = sys.modules.get(module_name)
  names = []
  for name, value in getattr(module, "__dict__", {}).items():
    if getattr(value, "__module__", None) != module_name:
      continue
    members = vars(value) if inspect.isclass(value) else ()
    methods = [f"{name}.{m}" for m in members if not m.startswith("_")]
    names += methods or [name]
  message = (
    f"{test_file} has no tests. A test is a function named test*, or such a "
    "method of a TestCase or of a class named Test*."
  )
  if nearest := difflib.get_close_matches("test", names, cutoff=0):
    message += f" The nearest names are: {', '.join(nearest)}"
  return message
