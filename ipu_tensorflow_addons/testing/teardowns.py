"""A pytest plugin that blames a wider fixture, and no case, for its teardown.

pytest gives such an error to whichever case is running, and no rerun of that
case alone could show whether a bad IPU caused it. So the error is put aside, as
a file beside the dispatcher's socket. If it may be a suspect IPU's doing, the
fixture's cases are *replayed* on sound ones, and a clean replay excuses it.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import uuid
from pathlib import Path
from typing import Any, Callable, Generator, Iterator, NamedTuple

import pytest
from _pytest.reports import TestReport  # pytest 6 has no public name for them.
from _pytest.runner import CallInfo

from ipu_tensorflow_addons._support import files
from ipu_tensorflow_addons.pod import steering
from ipu_tensorflow_addons.testing import withholding
from ipu_tensorflow_addons.testing.case_reports import Report
from ipu_tensorflow_addons.testing.shared_fixtures import SharedFixtures
from ipu_tensorflow_addons.testing.tries import Tries


@dataclasses.dataclass(eq=False)
class _Life:
  """A fixture from its setup to its teardown.

  Attributes:
    name: The fixture's.
    scope: The node id of the class, module or session that it lasts for.
    first_user: The case that set it up.
    ipu_ids: Those that cases have relied on meanwhile.
  """

  name: str
  scope: str
  first_user: pytest.Item
  ipu_ids: set[int] = dataclasses.field(default_factory=set)


class _Error(NamedTuple):
  """A failure of a `_Life`'s teardown, and its packed report."""

  name: str
  scope: str
  ipu_ids: list[int]
  is_extra: bool
  packed: list[Any]

  def save(self, folder: Path) -> None:
    path = folder / f"{uuid.uuid4()}.teardown"
    files.write_atomically(path, json.dumps(self).encode())


def _errors(folder: Path) -> dict[Path, _Error]:
  paths = folder.glob("*.teardown")
  return {path: _Error(*json.loads(path.read_bytes())) for path in paths}


def standing_reports(config: pytest.Config, folder: Path) -> list[Report]:
  """Returns the reports of the errors that count, once the replays are over."""
  errors = [error for error in _errors(folder).values() if not error.is_extra]
  reports = [r for e in errors for r in withholding.unpack(config, e.packed)]
  return sorted(reports, key=lambda report: report.nodeid)


class Teardowns:
  """Puts such errors aside, and replays the cases of those in doubt."""

  def __init__(self, tries: Tries, fixtures: SharedFixtures) -> None:
    self._tries = tries
    self._fixtures = fixtures
    self._item: pytest.Item | None = None
    self._lives: set[_Life] = set()
    self._failures: list[tuple[_Life, CallInfo[object]]] = []
    self._replayed_errors: list[_Error] | None = None

  @pytest.hookimpl(hookwrapper=True)
  def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
    self._item = item
    yield
    self._item = None

  @pytest.hookimpl(hookwrapper=True)
  def pytest_fixture_setup(
    self, fixturedef: Any, request: Any
  ) -> Iterator[None]:
    if fixturedef.scope != "function" and self._item:
      life = _Life(fixturedef.argname, request.node.nodeid, self._item)
      self._lives.add(life)
      add_finalizer = request.addfinalizer
      add_finalizer(lambda: self._lives.discard(life))
      request.addfinalizer = lambda finalizer: add_finalizer(
        functools.partial(self._finalize, life, finalizer)
      )
    yield

  def _finalize(self, life: _Life, finalizer: Callable[[], object]) -> None:
    __tracebackhide__ = True
    config = life.first_user.config
    if self._item and self._tries.folder and withholding.is_possible(config):
      stops = (KeyboardInterrupt, pytest.exit.Exception, pytest.skip.Exception)
      call = CallInfo.from_call(finalizer, "teardown", reraise=stops)
      if call.excinfo:
        life.ipu_ids.update(steering.held_ipus())
        self._failures.append((life, call))
    else:
      finalizer()

  # Around that of `SharedFixtures`, which may tear fixtures down.
  @pytest.hookimpl(hookwrapper=True, tryfirst=True)
  def pytest_runtest_makereport(self, item: pytest.Item) -> Iterator[None]:
    if self._lives and self._tries.folder:
      relied_on = {*steering.held_ipus(), *self._fixtures.ipu_ids(item)}
      for life in self._lives:
        life.ipu_ids |= relied_on
    yield
    while self._failures:
      self._put_aside(item, *self._failures.pop(0))

  def _put_aside(
    self, item: pytest.Item, life: _Life, call: CallInfo[Any]
  ) -> None:
    report: Report = TestReport.from_item_and_call(item, call)
    path, line, _ = life.first_user.location
    report.nodeid = life.first_user.nodeid
    report.location = (path, line, f"the fixture {life.name}")
    packed = withholding.pack(item.config, [report])
    is_extra = self._tries.is_in_round
    error = _Error(life.name, life.scope, [*life.ipu_ids], is_extra, packed)
    if self._replayed_errors is None:
      assert self._tries.folder
      error.save(self._tries.folder)
    else:
      self._replayed_errors.append(error)

  @pytest.hookimpl(hookwrapper=True)  # After the extra runs.
  def pytest_runtestloop(
    self, session: pytest.Session
  ) -> Generator[None, Any, None]:
    is_complete = not (yield).excinfo
    folder = self._tries.folder
    if is_complete and folder and _errors(folder):
      with self._tries.taking_turn(session) as connection:
        self._settle(session, folder, *connection.findings())

  def _settle(
    self,
    session: pytest.Session,
    folder: Path,
    suspect_ipus: set[int],
    failing: set[str],
  ) -> None:
    """Replaces the errors that are in doubt with those of a replay."""
    doubts: dict[tuple[str, str], list[Path]] = {}
    errors = _errors(folder)
    for path, error in errors.items():
      if suspect_ipus.isdisjoint(error.ipu_ids):
        # A rerun may have got further than its case did on a suspect IPU. It
        # may also have failed the fixture only by running alone.
        is_in_doubt = error.is_extra and bool(suspect_ipus)
      else:
        is_in_doubt = not error.is_extra
      if is_in_doubt:
        doubts.setdefault((error.name, error.scope), []).append(path)
    sure = {
      (error.name, error.scope)
      for error in errors.values()
      if not error.is_extra and suspect_ipus.isdisjoint(error.ipu_ids)
    }
    for fixture, paths in doubts.items():
      recurring = (
        [] if fixture in sure else self._replay(session, *fixture, failing)
      )
      if recurring is not None:
        for error in recurring:
          error.save(folder)
        for path in paths:
          path.unlink()

  def _replay(
    self, session: pytest.Session, name: str, scope: str, failing: set[str]
  ) -> list[_Error] | None:
    """Returns a fixture's errors in a replay, or None if that shows nothing.

    A case that fails only now, as one may that has no IPUs or that cannot be
    repeated, may have stopped short of what broke the teardown.

    Args:
      session: The run.
      name: The fixture's.
      scope: The node id that it lasts for.
      failing: The cases that have failed all along.
    """
    items = [
      item
      for item in session.items
      if any(node.nodeid == scope for node in item.listchain())
      # With `request`, a case can ask for any fixture.
      and {name, "request"}.intersection(getattr(item, "fixturenames", ()))
    ]
    errors: list[_Error] = []
    self._replayed_errors = errors
    reports = self._tries.replay(session, items)
    self._replayed_errors = None
    recurring = [e for e in errors if (e.name, e.scope) == (name, scope)]
    failed = {report.nodeid for report in reports if report.failed}
    return recurring if recurring or (items and failed <= failing) else None
