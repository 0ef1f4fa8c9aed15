"""A pytest plugin that holds a test to the IPUs that its target declares.

A sweep packs tests onto a pod by their `ipus`. A test that used more, or other
IPUs than it was given, would take them from its neighbours.
"""

from __future__ import annotations

from typing import Any, Generator

import pytest

from ipu_tensorflow_addons._support import import_hook
from ipu_tensorflow_addons.pod import steering
from ipu_tensorflow_addons.sdk import flags, stack
from ipu_tensorflow_addons.startup import hooks
from ipu_tensorflow_addons.testing import handover, ipus_mark, placement


class IpuUse:
  """Provides a target's device, and watches what its cases ask of it."""

  def __init__(self, ipus: int) -> None:
    self._ipus = ipus
    self._marked_counts: list[int] = []

  @pytest.hookimpl(tryfirst=True)  # Before a conftest.py imports TensorFlow.
  def pytest_load_initial_conftests(self) -> None:
    is_simulated = placement.on_simulated_pod()
    if not stack.has_sdk() and (is_simulated or flags.use_ipu_model()):
      import_hook.before_tensorflow(
        lambda: hooks.install_model(simulated_pod=is_simulated)
      )
    # Only --use_ipu_model keeps an SDK from attaching to real IPUs, so a target
    # that declares none has to be watched too.
    if self._ipus or (stack.has_sdk() and not flags.use_ipu_model()):
      import_hook.before_tensorflow(
        lambda: hooks.intercept_configurations(self._steer)
      )
    if stack.has_sdk() or placement.on_ipu():
      import_hook.before_tensorflow(ipus_mark.add_to_decorators)

  def pytest_configure(self, config: pytest.Config) -> None:
    config.addinivalue_line("markers", ipus_mark.DESCRIPTION)

  def pytest_itemcollected(self, item: pytest.Item) -> None:
    need = ipus_mark.read(item)
    if need and need.ipus:
      self._marked_counts.append(need.ipus)

  def pytest_collection_finish(self) -> None:
    needed = max(self._marked_counts, default=self._ipus)
    if self._ipus and needed != self._ipus:
      raise pytest.UsageError(
        f"This file's decorators ask for up to {needed} IPUs, but its target "
        f"has `ipus = {self._ipus}`. Make them agree."
      )

  def pytest_runtest_call(self, item: pytest.Item) -> None:
    need = ipus_mark.read(item)
    if need and not need.ipus:
      pytest.fail(ipus_mark.MISUSED)
    if need and not self._ipus and not need.allow_ipu_model:
      self._fail(f"This case needs {need.ipus} IPUs")

  @pytest.hookimpl(wrapper=True)
  def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
    """Fails a case that the SDK would skip for having too few IPUs."""
    report = yield
    if ipus_mark.ipus_wanted_by_skip(report):
      report.outcome = "failed"
      report.longrepr = (
        f"{report.longrepr[-1]} Its target has `ipus = {self._ipus}`. Make "
        "them agree."
      )
    return report

  def _steer(self, config: steering.IPUConfig) -> steering.IPUConfig:
    """Returns a configuration that attaches only to reserved IPUs."""
    needed = steering.ipus_needed(config)
    if needed > self._ipus:
      self._fail(f"This test configures {needed} IPUs")
    if needed:
      handover.take_ipus()
    try:
      return steering.confine(config)
    except steering.OverreachError as error:
      pytest.fail(str(error))  # Unlike an Exception, a test cannot expect this.

  def _fail(self, demand: str) -> None:
    pytest.fail(
      f"{demand}, but its target has `ipus = {self._ipus}`. Make them agree."
    )
