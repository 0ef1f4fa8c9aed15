"""A pytest plugin that tells the dispatcher how each try at a case has ended.

It runs in the process that runs the cases. It withholds the reports that a bad
IPU could explain, and at the end makes the inquiry's extra runs.
"""

from __future__ import annotations

import contextlib
import unittest
from pathlib import Path
from typing import Any, Callable, Generator, Iterator, Sequence

import pytest

from ipu_tensorflow_addons.pod import locks, turns
from ipu_tensorflow_addons.testing import (
  case_reports,
  dispatching,
  ipus_mark,
  withholding,
)
from ipu_tensorflow_addons.testing.case_reports import Report


def _is_skipped_by_decorator(item: pytest.Item) -> bool:
  """Returns whether unittest will skip a case, whatever its IPUs do."""
  owner: Any = getattr(item, "cls", None)
  return bool(owner and issubclass(owner, unittest.TestCase)) and any(
    getattr(part, "__unittest_skip__", False)
    for part in (owner, getattr(owner, item.name, None))
  )


class Tries:
  """Follows the marked cases, from one try to the next.

  Attributes:
    is_in_round: Whether extra runs are being made.
  """

  def __init__(self, service: dispatching.Dispatching) -> None:
    self.is_in_round = False
    self._service = service
    self._connection: turns.Connection | None = None
    self._is_replaying = False
    # These are of the case that is running, if it is being followed.
    self._release: Callable[[], None] | None = None
    self._log: Callable[..., None] = lambda report: None
    self._reports: list[Report] = []
    self._is_withheld = False
    self._has_begun = False

  @property
  def folder(self) -> Path | None:
    """The dispatcher's, once this process is connected to it."""
    return self._service.folder if self._connection else None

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

    self._release, self._is_withheld = release, self.is_in_round
    self._has_begun = False
    self._log = item.ihook.pytest_runtest_logreport
    with withholding.replacing_hooks(
      item.session, pytest_runtest_logreport=take
    ):
      yield
    self.end_try(item.config)  # In case it was cut short, as by Ctrl-C.
    self._release = None

  def prepare_for_crash(self, item: pytest.Item, report: Report) -> None:
    """Leaves the report that will stand for this try, if the process dies."""
    if self._connection and self._can_withhold(item.config):
      self._connection.if_crashed(withholding.pack(item.config, [report]))

  def pytest_runtest_setup(self, item: pytest.Item) -> None:
    # A mark that skips the case prevents this call.
    self._has_begun = not _is_skipped_by_decorator(item)

  def end_try(self, config: pytest.Config) -> bool:
    """Ends the try whose reports are waiting, and returns whether one was."""
    reports, self._reports = self._reports, []
    if not (reports and self._release and self._connection):
      return False
    self._release()
    attempt = case_reports.attempt(reports)
    is_whole = self._has_begun and reports[-1].when == "teardown"
    self._has_begun = False
    counts = bool(attempt.ipu_ids) and (is_whole or not attempt.passed)
    if counts and (attempt.has_skips or not attempt.passed):
      self._is_withheld |= self._can_withhold(config)
    is_sent = self._is_withheld and counts
    with withholding.settling_subtests(config, reports):
      self._connection.finish(
        attempt.passed if counts and not self._is_replaying else None,
        withholding.pack(config, reports) if is_sent else None,
        fixture_ipu_ids=attempt.fixture_ipu_ids,
        has_skips=attempt.has_skips,
        is_evidence=not case_reports.why_skipped(reports),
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
    if is_complete and self._connection and self._can_withhold(session.config):
      self._make_extra_runs(session)

  def pytest_unconfigure(self) -> None:
    if self._connection:
      self._connection.close()

  @contextlib.contextmanager
  def taking_turn(self, session: pytest.Session) -> Iterator[turns.Connection]:
    """Lets this process run cases again, quietly, while no other does so."""
    assert self._connection
    quietly = withholding.replacing_hooks(
      session,
      pytest_runtest_logstart=lambda **_: None,
      pytest_runtest_logfinish=lambda **_: None,
    )
    with quietly, locks.Locks("rounds", self._service.folder) as lock:
      lock.take(["turn"], wait=True)  # Workers would undo each other's rounds.
      yield self._connection

  def replay(
    self, session: pytest.Session, items: Sequence[pytest.Item]
  ) -> list[Report]:
    """Runs cases in a row, and returns their reports in place of counting."""
    reports: list[Report] = []
    self._is_replaying = True
    with withholding.replacing_hooks(
      session, pytest_runtest_logreport=lambda report: reports.append(report)
    ):
      for item, following in zip(items, [*items[1:], None]):
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
    self._is_replaying = False
    return reports

  def _can_withhold(self, config: pytest.Config) -> bool:
    return withholding.is_possible(config) and not self._is_replaying

  def _make_extra_runs(self, session: pytest.Session) -> None:
    items = {item.nodeid: item for item in session.items}
    with self.taking_turn(session) as connection:
      self.is_in_round = True
      while names := connection.next_round():
        for item in (items[name] for name in names if name in items):
          item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
      self.is_in_round = False
