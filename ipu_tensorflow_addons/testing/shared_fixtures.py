"""A pytest plugin that keeps one bad IPU from spoiling a fixture for all cases.

A fixture whose scope is wider than a function is set up on the IPUs of the
first case that uses it. pytest then keeps its value, or its failure, for cases
that hold other IPUs. One that was set up with no IPUs configured is left alone.
"""

from __future__ import annotations

import contextlib
from typing import Any, Collection, Generator, NamedTuple

import pytest

from ipu_tensorflow_addons.pod import leases, steering
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.testing import ipus_mark


class _Setup(NamedTuple):
  """A fixture that a bad IPU may have spoilt.

  Attributes:
    fixture: Its definition.
    request: That by which it was set up.
    ipu_ids: The IPUs on which it, or any of its sources, was set up.
    sources: The names of the other such fixtures from which it was made.
  """

  fixture: Any
  request: Any
  ipu_ids: set[int]
  sources: set[str]


class SharedFixtures:
  """Knows where such fixtures were set up, and drops those of a failure."""

  def __init__(self) -> None:
    self._setups: list[_Setup] = []  # Those in force, the oldest first.
    self._is_on = False
    self._has_failed = False

  def ipu_ids(self, item: pytest.Item) -> set[int]:
    """Returns the IPUs on which those that a case uses were set up."""
    return {ipu for setup in self._of(item) for ipu in setup.ipu_ids}

  def pytest_collection_finish(self, session: pytest.Session) -> None:
    has_marked_cases = any(map(ipus_mark.is_on, session.items))
    self._is_on = has_marked_cases or hardware.simulated_ipus() > 0

  @pytest.hookimpl(tryfirst=True)
  def pytest_runtest_setup(self) -> None:
    self._has_failed = False

  @pytest.hookimpl(hookwrapper=True)
  def pytest_fixture_setup(
    self, fixturedef: Any, request: Any
  ) -> Generator[None, Any, None]:
    if fixturedef.scope == "function" or not self._is_on:
      yield
      return
    asked_for = _watch_arguments(request)
    has_raised = bool((yield).excinfo)
    setup = _Setup(fixturedef, request, set(), set())
    if leases.is_signed() or (has_raised and leases.is_granted()):
      setup.ipu_ids.update(steering.held_ipus())
    for source in self._named(asked_for):
      setup.ipu_ids.update(source.ipu_ids)
      setup.sources.update({source.fixture.argname, *source.sources})
    if setup.ipu_ids:
      self._setups.append(setup)
      fixturedef.addfinalizer(lambda: self._setups.remove(setup))

  @pytest.hookimpl(hookwrapper=True, tryfirst=True)
  def pytest_runtest_makereport(
    self, item: pytest.Item
  ) -> Generator[None, Any, None]:
    report = (yield).get_result()
    self._has_failed |= report.failed
    if report.when == "teardown" and report.failed:
      # Then `pytest_runtest_teardown` was not reached.
      try:
        self._drop(item)
      except (Exception, pytest.fail.Exception) as error:
        report.sections.append(("Teardown of wider fixtures", repr(error)))

  @pytest.hookimpl(trylast=True)
  def pytest_runtest_teardown(self, item: pytest.Item) -> None:
    if self._has_failed:
      self._drop(item)

  def _drop(self, item: pytest.Item) -> None:
    """Tears down those that a case uses, the newest first."""
    if leases.is_granted():
      with contextlib.ExitStack() as teardowns:
        for setup in self._of(item):
          teardowns.callback(setup.fixture.finish, setup.request)

  def _of(self, item: pytest.Item) -> list[_Setup]:
    # Only the request knows those that came from `getfixturevalue`.
    names = set(getattr(getattr(item, "_request", None), "fixturenames", ()))
    return self._named(names.union(*(s.sources for s in self._named(names))))

  def _named(self, names: Collection[str]) -> list[_Setup]:
    return [setup for setup in self._setups if setup.fixture.argname in names]


def _watch_arguments(request: Any) -> set[str]:
  """Returns a set that gets the name of each fixture that one asks for."""
  names, get_value = set(), request.getfixturevalue

  def get_and_note(argname: str) -> Any:
    __tracebackhide__ = True
    names.add(argname)
    return get_value(argname)

  request.getfixturevalue = get_and_note
  return names
