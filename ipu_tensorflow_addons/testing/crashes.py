"""A pytest plugin that withholds a worker's crash, like any other failure.

It runs in pytest-xdist's controller. Before each try, a worker leaves with the
dispatcher the report that is to stand for it if it crashes.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

import pytest

from ipu_tensorflow_addons.testing import dispatching

# The outcome of a crash's report, once the worker's own has taken its place.
WITHHELD = "withheld"
# The other ways of dealing cases run a crashed one again by themselves.
_DISTRIBUTIONS = ("load", "worksteal")


class Crashes:
  """Withholds crashes, and fails a run that they have cut short."""

  def __init__(
    self, config: pytest.Config, service: dispatching.Dispatching
  ) -> None:
    self._config = config
    self._service = service
    self._collected: set[str] = set()
    self._started: set[str] = set()
    self._has_withheld = False

  @pytest.hookimpl(optionalhook=True)
  def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
    self._collected.update(ids)

  def pytest_runtest_logstart(self, nodeid: str) -> None:
    self._started.add(nodeid)

  @pytest.hookimpl(hookwrapper=True, optionalhook=True)
  def pytest_handlecrashitem(
    self, crashitem: str, report: Any
  ) -> Iterator[None]:
    yield  # A plugin may choose to run it again.
    self._started.add(crashitem)
    dispatcher = self._service.dispatcher
    if dispatcher and self._config.option.dist in _DISTRIBUTIONS:
      note = dispatcher.take_crash_note(crashitem)
      if note and report.failed:
        dispatcher.notes.append(note)
        report.outcome, self._has_withheld = WITHHELD, True
        del report.node  # Or JUnit would list it apart from the verdict.

  @pytest.hookimpl(tryfirst=True)
  def pytest_report_teststatus(self, report: Any) -> tuple[str, ...] | None:
    return ("", "", "") if report.outcome == WITHHELD else None

  @pytest.hookimpl(tryfirst=True)
  def pytest_sessionfinish(self, session: pytest.Session) -> None:
    if self._count_lost() and not session.exitstatus:
      session.exitstatus = pytest.ExitCode.TESTS_FAILED

  def pytest_terminal_summary(self, terminalreporter: Any) -> None:
    if lost := self._count_lost():
      terminalreporter.write_line(
        f"Crashes ended the run before {lost} of its cases had started. Raise "
        "--max-worker-restart, or leave out the bad IPUs with --exclude-ipus.",
        red=True,
      )

  def _count_lost(self) -> int:
    return len(self._collected - self._started) if self._has_withheld else 0
