"""A pytest plugin that holds a test to the IPUs that its target declares.

A sweep packs tests onto a pod by their `ipus`. A test that used more, or other
IPUs than it was given, would take them from its neighbours.
"""

from __future__ import annotations

import copy
import functools
import re
from typing import Any, Generator, Sequence

import pytest

from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.testing import import_hook, reservation

# The SDK's or the model's, neither of which can be imported here.
_IPUConfig = Any

# The reason that the SDK's decorators give when they skip a case.
_TOO_FEW_IPUS = re.compile(r"Requested \d+ IPUs, but only")


def _separate_devices(
  sizes: Sequence[int], devices: Sequence[hardware.Device]
) -> list[int] | None:
  """Returns the ids of devices with these sizes that share no IPU, or None.

  The widest are chosen first, so that a narrow one does not split their group.
  """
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


def _as_list(selection: int | Sequence[int]) -> list[int]:
  return [selection] if isinstance(selection, int) else list(selection)


class IpuUse:
  """A pytest plugin that watches the SDK's decorators and configuration."""

  def __init__(self, ipus: int) -> None:
    self._ipus = ipus
    self._decorator_counts: list[int] = []
    self._reserved = reservation.reserved_devices()

  @pytest.hookimpl(trylast=True)  # After the model has asked to be installed.
  def pytest_configure(self) -> None:
    # Only --use_ipu_model keeps an SDK from attaching to real IPUs, so a target
    # that declares none has to be watched too.
    if self._ipus or (stack.has_sdk() and not flags.use_ipu_model()):
      import_hook.before_tensorflow(self._watch_configurations)
    if self._ipus:
      import_hook.before_tensorflow(self._watch_decorators)

  def _watch_configurations(self) -> None:
    """Passes every configuration of the IPU system through `_steer`."""
    from tensorflow.python.ipu import config, utils

    configure = config.configure_ipu_system

    @functools.wraps(configure)
    def steered(config: _IPUConfig, *args: Any, **kwargs: Any) -> Any:
      return configure(self._steer(config), *args, **kwargs)

    config.configure_ipu_system = utils.configure_ipu_system = steered

  def _watch_decorators(self) -> None:
    """Records the count of IPUs that each `test_uses_ipus` asks for."""
    from tensorflow.python.ipu import test_utils

    uses_ipus = test_utils.test_uses_ipus

    @functools.wraps(uses_ipus)
    def noted(num_ipus: int, *args: Any, **kwargs: Any) -> Any:
      self._decorator_counts.append(num_ipus)
      return uses_ipus(num_ipus, *args, **kwargs)

    test_utils.test_uses_ipus = noted

  def pytest_collection_finish(self) -> None:
    needed = max(self._decorator_counts, default=self._ipus)
    if needed != self._ipus:
      raise pytest.UsageError(
        f"This file's decorators ask for up to {needed} IPUs, but its target "
        f"has `ipus = {self._ipus}`. Make them agree."
      )

  @pytest.hookimpl(wrapper=True)
  def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
    """Fails a case that the SDK would skip for having too few IPUs."""
    report = yield
    if report.skipped and _TOO_FEW_IPUS.search(str(report.longrepr)):
      report.outcome = "failed"
      report.longrepr = (
        f"{report.longrepr[-1]} Its target has `ipus = {self._ipus}`. Make "
        "them agree."
      )
    return report

  def _steer(self, config: _IPUConfig) -> _IPUConfig:
    """Returns a configuration that attaches only to reserved IPUs."""
    if config.device_connection.type.name in ("NEVER", "PRE_COMPILE"):
      return config
    ids = _as_list(config.select_ipus)
    sizes = _as_list(config.auto_select_ipus) or [1]
    if ids:
      sizes = [
        len(device.ipus) for device in hardware.devices() if device.id in ids
      ]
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
    if not ids and (chosen := _separate_devices(sizes, self._reserved)):
      config = copy.deepcopy(config)
      config.auto_select_ipus = []
      config.select_ipus = chosen
    return config
