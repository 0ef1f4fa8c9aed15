"""A pytest plugin that gives a run one dispatcher, for all of its workers."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

import pytest

from ipu_tensorflow_addons.pod import reservations, turns
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.testing import placement

if TYPE_CHECKING:
  from ipu_tensorflow_addons.pod.dispatcher import Dispatcher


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
    """Where it listens, or nothing in a worker on another machine."""
    if hasattr(self._config, "workerinput"):
      return str(self._config.workerinput.get(turns.ADDRESS, ""))
    # These would slow every run of pytest.
    from ipu_tensorflow_addons.pod.dispatcher import Dispatcher
    from ipu_tensorflow_addons.pod.history import History

    is_simulated = placement.has_simulated_pod()
    self.dispatcher = Dispatcher(
      lambda: reservations.devices(hardware.count_ipus()),
      History(self._config.rootpath, "pytest", is_simulated).durations,
    )
    return self._serving.enter_context(self.dispatcher.serving())

  @pytest.hookimpl(optionalhook=True)
  def pytest_configure_node(self, node: Any) -> None:
    """Tells a worker of pytest-xdist's where the dispatcher is."""
    may_have_ipus = placement.has_simulated_pod() or stack.has_sdk()
    if may_have_ipus and not flags.use_ipu_model() and node.gateway.spec.popen:
      node.workerinput[turns.ADDRESS] = self.address

  def pytest_unconfigure(self) -> None:
    self._serving.close()
