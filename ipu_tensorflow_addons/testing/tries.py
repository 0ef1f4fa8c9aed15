"""A pytest plugin that tells the dispatcher how each try at a case has ended.

It runs in the process that runs the cases. It withholds the reports of their
failures, and at the end makes the extra runs that the inquiry asks for.
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Callable, Generator, Iterator

import pytest

from ipu_tensorflow_addons.pod import locks, turns
from ipu_tensorflow_addons.testing import (
  case_reports,
  dispatching,
  ipus_mark,
  withholding,
)
from ipu_tensorflow_addons.testing.case_reports import Report


class Tries:
  """Follows the marked cases, from one try to the next."""

  def __init__(self, service: dispatching.Dispatching) -> None:
    self._service = service
    self._connection: turns.Connection | None = None
    self._is_in_round = False
    # These are of the case that is running, if it is being followed.
    self._release: Callable[[], None] | None = None
    self._log: Callable[..., None] = lambda report: None
    self._reports: list[Report] = []
    self._is_withheld = False

  def connect(self) -> turns.Connection | None:
    """Returns this process's connection, if it can have one."""
    if not self._connection and self._service.address:
      self._connection = turns.Connection(self._service.address)
    return self._connection

  @contextlib.contextmanager
  def following(
    self, item: pytest.Item, release: Callable[[], None]
  ) -> Iterator[None]:
    """Takes a case's reports while the block runs it.

    Args:
      item: The case.
      release: Gives back its IPUs. It is called as each try ends.
    """
    if not self._connection:
      yield
      return

    def take(report: Report) -> None:
      self._reports.append(report)
      is_rerun = any(map(case_reports.is_rerun, self._reports))
      if report.when == "teardown" and not is_rerun:
        self.end_try(item.config)

    self._release, self._is_withheld = release, self._is_in_round
    self._log = item.ihook.pytest_runtest_logreport
    with withholding.replacing_hooks(
      item.session, pytest_runtest_logreport=take
    ):
      yield
    self.end_try(item.config)  # In case it was cut short, as by Ctrl-C.
    self._release = None

  def prepare_for_crash(self, item: pytest.Item, report: Report) -> None:
    """Leaves the report that will stand for this try, if the process dies."""
    if self._connection and withholding.is_possible(item.config):
      self._connection.if_crashed(withholding.pack(item.config, [report]))

  def end_try(self, config: pytest.Config) -> bool:
    """Ends the try whose reports are waiting, and returns whether one was."""
    reports, self._reports = self._reports, []
    if not (reports and self._release and self._connection):
      return False
    self._release()
    attempt = case_reports.attempt(reports)
    had_ipus = bool(attempt.ipu_ids)
    is_cut_short = attempt.passed and reports[-1].when != "teardown"
    if not attempt.passed:
      self._is_withheld |= had_ipus and withholding.is_possible(config)
    is_sent = self._is_withheld and had_ipus and not is_cut_short
    is_skipped = bool(case_reports.why_skipped(reports))
    shows_nothing = is_cut_short or is_skipped or attempt.is_inexcusable
    with withholding.settling_subtests(config, reports):
      self._connection.finish(
        None if shows_nothing else attempt.passed,
        withholding.pack(config, reports) if is_sent else None,
        attempt.fixture_ipu_ids,
      )
      if not self._is_withheld:
        for report in reports:
          self._log(report=report)
    return True

  @pytest.hookimpl(hookwrapper=True, trylast=True)
  def pytest_runtestloop(
    self, session: pytest.Session
  ) -> Generator[None, Any, None]:
    is_complete = not (yield).excinfo
    # A worker that replaces a crashed one may have run no case.
    is_worker = hasattr(session.config, "workerinput")
    if is_worker and any(map(ipus_mark.is_on, session.items)):
      self.connect()
    if is_complete and withholding.is_possible(session.config):
      self._make_extra_runs(session)

  def pytest_unconfigure(self) -> None:
    if self._connection:
      self._connection.close()

  def _make_extra_runs(self, session: pytest.Session) -> None:
    if not self._connection:
      return
    items = {item.nodeid: item for item in session.items}
    quietly = withholding.replacing_hooks(
      session,
      pytest_runtest_logstart=lambda **_: None,
      pytest_runtest_logfinish=lambda **_: None,
    )
    folder = Path(self._service.address).parent
    with quietly, locks.Locks("rounds", folder) as lock:
      lock.take(["turn"], wait=True)  # Workers would undo each other's rounds.
      self._is_in_round = True
      while names := self._connection.next_round():
        for item in (items[name] for name in names if name in items):
          item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
      self._is_in_round = False
