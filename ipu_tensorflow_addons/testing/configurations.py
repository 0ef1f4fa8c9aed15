"""A pytest plugin that starts each case with a fresh IPU configuration.

A process keeps a configuration, and the IPUs that it has attached to, until it
is reset. So it is reset after each case.

Some are meant to outlast a case: those made by importing a file, or by a
fixture of a wider scope, as `setUpClass` is. Each case that they apply to gets
them again, on the IPUs that it holds.
"""

from __future__ import annotations

import contextlib
import copy
from typing import Any, Callable, Iterator

import pytest

from ipu_tensorflow_addons.pod.steering import IPUConfig
from ipu_tensorflow_addons.startup import hooks
from ipu_tensorflow_addons.testing import ipus_mark, placement

# The node id of the session, to which whatever no file or fixture does belongs.
_SESSION = ""


class FreshConfigurations:
  """Resets the configuration between cases, and restores the lasting ones."""

  def __init__(
    self, steer: Callable[[IPUConfig], IPUConfig], is_on: bool
  ) -> None:
    """Initializes the plugin.

    Args:
      steer: Returns the configuration to use in place of a test's.
      is_on: Whether to act even if no case has the mark `ipus`.
    """
    self._steer = steer
    self._is_on = is_on
    self._is_configured = False
    # The node id or the fixture's name whose code is running. None in a case.
    self._owner: str | None = _SESSION
    self._lasting: dict[str, IPUConfig] = {}

  def watch(self) -> None:
    """Starts to see the configurations that are made."""
    hooks.intercept_configurations(self._note)

  def _note(self, config: IPUConfig) -> IPUConfig:
    self._is_configured = True
    if self._owner is not None:
      self._lasting[self._owner] = copy.deepcopy(config)
    return self._steer(config)

  def reset(self) -> None:
    """Drops the configuration in force, if a test has made one."""
    if self._is_on and self._is_configured:
      self._is_configured = False
      hooks.reset_configuration()
      placement.note_reset()

  @contextlib.contextmanager
  def _running(self, owner: str | None) -> Iterator[None]:
    previous, self._owner = self._owner, owner
    yield
    self._owner = previous

  def pytest_collection_finish(self, session: pytest.Session) -> None:
    self._is_on |= any(map(ipus_mark.is_on, session.items))
    self.reset()

  @pytest.hookimpl(hookwrapper=True)
  def pytest_make_collect_report(
    self, collector: pytest.Collector
  ) -> Iterator[None]:
    with self._running(collector.nodeid):
      yield
    self.reset()

  @pytest.hookimpl(hookwrapper=True)
  def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
    name = fixturedef.argname
    with self._running(None if fixturedef.scope == "function" else name):
      yield
    if name in self._lasting:
      fixturedef.addfinalizer(lambda: self._lasting.pop(name, None))

  @pytest.hookimpl(hookwrapper=True)
  def pytest_runtest_protocol(self) -> Iterator[None]:
    with self._running(None):
      yield
    self.reset()

  def pytest_runtest_setup(self, item: pytest.Item) -> None:
    owners = [node.nodeid for node in item.listchain()]
    owners += getattr(item, "fixturenames", [])
    lasting = [self._lasting[o] for o in owners if o in self._lasting]
    if self._is_on and lasting:
      from tensorflow.python.ipu import config

      config.configure_ipu_system(copy.deepcopy(lasting[-1]))
