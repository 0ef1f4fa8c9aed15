"""A pytest plugin that orders a run's hardware cases, over all its workers."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ipu_tensorflow_addons.pod import reservations, turns
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.testing import ipus_mark, placement

if TYPE_CHECKING:
  from ipu_tensorflow_addons.pod.dispatcher import Dispatcher

_DURATIONS = "ipu_addons_durations"


class Dispatching:
  """Starts the dispatcher once it may be needed, in the run's first process.

  Attributes:
    dispatcher: It, if this process has started it.
  """

  def __init__(self, config: pytest.Config) -> None:
    self.dispatcher: Dispatcher | None = None
    self._config = config
    self._serving = contextlib.ExitStack()

  @functools.cached_property
  def address(self) -> str:
    """Where it listens, or nothing in a worker that cannot use it."""
    if hasattr(self._config, "workerinput"):
      return str(self._config.workerinput.get(turns.ADDRESS, ""))
    # This would slow every run of pytest.
    from ipu_tensorflow_addons.pod.dispatcher import Dispatcher

    # Each worker has one case waiting, so they are served as they come.
    self.dispatcher = Dispatcher(
      lambda: reservations.devices(hardware.count_ipus()), durations={}
    )
    return self._serving.enter_context(self.dispatcher.serving())

  @property
  def folder(self) -> Path:
    """The folder of `address`, which lasts as long as the run."""
    return Path(self.address).parent

  @pytest.hookimpl(optionalhook=True)
  def pytest_configure_node(self, node: Any) -> None:
    """Tells a worker of pytest-xdist's where the dispatcher is."""
    is_simulated = placement.has_simulated_pod()
    if flags.use_ipu_model() or not (is_simulated or stack.has_sdk()):
      return
    options = self._config.option
    # With "each", the workers' runs of one case could not be told apart.
    if node.gateway.spec.popen and options.dist != "each":
      node.workerinput[turns.ADDRESS] = self.address
    if options.dist == "load" and (is_simulated or self._durations):
      node.workerinput[_DURATIONS] = self._durations
      # Cases that are promised to one worker would wait behind each other.
      options.maxschedchunk = getattr(options, "maxschedchunk", None) or 1

  @pytest.hookimpl(trylast=True)
  def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
    """Has pytest-xdist deal out the longest of the marked cases first."""
    given = getattr(self._config, "workerinput", {})
    durations = given.get(_DURATIONS, {})
    known = [i for i in items if i.nodeid in durations and ipus_mark.is_on(i)]
    known.sort(key=lambda item: -durations[item.nodeid])
    # Each worker starts with two cases, so a long one is paired with a short.
    pairs = min(given.get("workercount", 0), len(known) // 2)
    first = [i for pair in zip(known[:pairs], reversed(known)) for i in pair]
    items[:] = dict.fromkeys([*first, *known, *items])

  @functools.cached_property
  def _durations(self) -> dict[str, float]:
    from ipu_tensorflow_addons.pod.history import History

    is_simulated = placement.has_simulated_pod()
    return History(self._config.rootpath, "pytest", is_simulated).durations()

  def pytest_unconfigure(self) -> None:
    self._serving.close()
