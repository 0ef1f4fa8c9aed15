"""A pytest plugin that keeps one bad IPU from spoiling a fixture for all cases.

A fixture whose scope is wider than a function is set up on the IPUs of the
first case that uses it. pytest then keeps its value, or its failure, for cases
that hold other IPUs. One that was set up with no IPUs configured is left alone.
"""

from __future__ import annotations

from typing import Any, Generator, NamedTuple

import pytest

from ipu_tensorflow_addons.pod import leases, steering


class _Setup(NamedTuple):
  fixture: Any
  request: Any
  ipu_ids: tuple[int, ...]


class SharedFixtures:
  """Knows where such fixtures were set up, and drops those of a failure."""

  def __init__(self) -> None:
    self._setups: list[_Setup] = []  # Those in force, the oldest first.
    self._has_failed = False

  def ipu_ids(self, item: pytest.Item) -> set[int]:
    """Returns the IPUs on which those that a case uses were set up."""
    return {ipu for setup in self._of(item) for ipu in setup.ipu_ids}

  @pytest.hookimpl(hookwrapper=True)
  def pytest_fixture_setup(
    self, fixturedef: Any, request: Any
  ) -> Generator[None, Any, None]:
    failure = (yield).excinfo
    has_failed = failure and not issubclass(failure[0], pytest.skip.Exception)
    may_be_spoilt = leases.is_signed() or (has_failed and leases.is_granted())
    if fixturedef.scope != "function" and may_be_spoilt:
      setup = _Setup(fixturedef, request, steering.held_ipus())
      self._setups.append(setup)
      fixturedef.addfinalizer(lambda: self._setups.remove(setup))

  def pytest_runtest_logstart(self) -> None:
    self._has_failed = False

  @pytest.hookimpl(hookwrapper=True, tryfirst=True)
  def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
    self._has_failed |= (yield).get_result().failed

  @pytest.hookimpl(trylast=True)
  def pytest_runtest_teardown(self, item: pytest.Item) -> None:
    if self._has_failed and leases.is_granted():
      for setup in reversed(self._of(item)):
        setup.fixture.finish(setup.request)

  def _of(self, item: pytest.Item) -> list[_Setup]:
    # Only the request knows those that came from `getfixturevalue`.
    names = getattr(getattr(item, "_request", None), "fixturenames", ())
    return [setup for setup in self._setups if setup.fixture.argname in names]
