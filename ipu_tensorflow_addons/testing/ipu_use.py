"""Holds a test to the IPUs that its target declares."""

from __future__ import annotations

import copy
import functools
import re
import sys
from typing import Any, Generator, Sequence

import pytest

from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.testing import reservation

_TOO_FEW_IPUS = re.compile(r"Requested \d+ IPUs, but only")


def place(
  sizes: Sequence[int], devices: Sequence[hardware.Device]
) -> list[int] | None:
  """Returns the ids of separate devices with these sizes, if there are any."""
  ids = {}
  taken: set[int] = set()
  for index, size in sorted(enumerate(sizes), key=lambda pair: -pair[1]):
    for device in devices:
      if len(device.ipus) == size and taken.isdisjoint(device.ipus):
        ids[index] = device.id
        taken.update(device.ipus)
        break
    else:
      return None
  return [ids[index] for index in range(len(sizes))]


def _listed(selection: int | Sequence[int]) -> list[int]:
  return [selection] if isinstance(selection, int) else list(selection)


class IpuUse:
  """A pytest plugin that watches the SDK's decorators and configuration."""

  def __init__(self, ipus: int) -> None:
    self._ipus = ipus
    self._decorated: list[int] = []
    self._reserved = reservation.reserved_devices()
    self._could_reach_hardware = stack.has_sdk() and not flags.use_ipu_model()
    self._watching = False

  @pytest.hookimpl(trylast=True)  # After the model is installed.
  def pytest_configure(self) -> None:
    if self._ipus:
      self._watch_configurations()
      self._watch_decorators()

  @pytest.hookimpl(tryfirst=True)
  def pytest_runtest_setup(self) -> None:
    # A target with no IPUs is spared importing TensorFlow. Once its own file
    # has, only --use_ipu_model would keep an SDK from attaching to real ones.
    if "tensorflow" in sys.modules and self._could_reach_hardware:
      self._watch_configurations()

  def _watch_configurations(self) -> None:
    if self._watching:
      return
    self._watching = True
    from tensorflow.python.ipu import config, utils

    configure = config.configure_ipu_system

    @functools.wraps(configure)
    def steered(config: Any, *args: Any, **kwargs: Any) -> Any:
      return configure(self._steer(config), *args, **kwargs)

    config.configure_ipu_system = utils.configure_ipu_system = steered

  def _watch_decorators(self) -> None:
    from tensorflow.python.ipu import test_utils

    uses_ipus = test_utils.test_uses_ipus

    @functools.wraps(uses_ipus)
    def noted(num_ipus: int, *args: Any, **kwargs: Any) -> Any:
      self._decorated.append(num_ipus)
      return uses_ipus(num_ipus, *args, **kwargs)

    test_utils.test_uses_ipus = noted

  def pytest_collection_finish(self) -> None:
    needed = max(self._decorated, default=self._ipus)
    if needed != self._ipus:
      raise pytest.UsageError(
        f"This file's decorators ask for up to {needed} IPUs, but its target "
        f"has `ipus = {self._ipus}`. Make them agree."
      )

  @pytest.hookimpl(wrapper=True)
  def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
    report = yield
    if report.skipped and _TOO_FEW_IPUS.search(str(report.longrepr)):
      report.outcome = "failed"
      report.longrepr = (
        f"{report.longrepr[-1]} Its target has `ipus = {self._ipus}`. Make "
        "them agree."
      )
    return report

  def _steer(self, config: Any) -> Any:
    """Returns a configuration that attaches only to reserved IPUs."""
    if config.device_connection.type.name in ("NEVER", "PRE_COMPILE"):
      return config
    ids = _listed(config.select_ipus)
    sizes = _listed(config.auto_select_ipus) or [1]
    if ids:
      sizes = [len(d.ipus) for d in hardware.devices() if d.id in ids]
    if sum(sizes) > self._ipus or not self._ipus:
      pytest.fail(
        f"This test configures {sum(sizes)} IPUs, but its target has "
        f"`ipus = {self._ipus}`. Make them agree."
      )
    if not self._reserved:
      return config
    if not set(ids) <= {device.id for device in self._reserved}:
      pytest.fail(
        f"select_ipus is {ids}, which the sweep may have given to another "
        "test. Use auto_select_ipus."
      )
    placed = None if ids else place(sizes, self._reserved)
    if placed:
      config = copy.deepcopy(config)
      config.auto_select_ipus, config.select_ipus = [], placed
    return config
