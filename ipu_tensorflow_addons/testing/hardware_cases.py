"""A pytest plugin that runs each marked case on a group of IPUs of its own.

A case waits for its turn in the process that runs it, and takes the locks that
a sweep uses. So pytest-xdist's workers, other runs of pytest and sweeps can all
share a pod, and a process that crashes leaves nothing held.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, ContextManager, Generator, Iterator

import pytest

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.pod import leases, reservations, steering, turns
from ipu_tensorflow_addons.sdk import flags, hardware
from ipu_tensorflow_addons.startup import children, hooks
from ipu_tensorflow_addons.testing import (
  case_reports,
  ipus_mark,
  placement,
)
from ipu_tensorflow_addons.testing.shared_fixtures import SharedFixtures
from ipu_tensorflow_addons.testing.tries import Tries

_HOW_TO_GET_IPUS = (
  "Pass --simulate-ipus 16 to simulate a pod, or leave such cases out with "
  '--ipu-model or -m "not ipus".'
)


class _Refusal(Exception):
  """Stops a case that cannot have its IPUs, before its fixtures run."""


class HardwareCases:
  """Reserves IPUs for cases, and notes on their reports what they had.

  Each report of such a case gets the attributes `ipus`, the number that it
  needs, and `reservation`, a record of those that it holds or None. One that
  suspect IPUs keep from running gets `refusal` too.
  """

  def __init__(
    self,
    tries: Tries,
    fixtures: SharedFixtures,
    reset_configuration: Callable[[], None],
  ) -> None:
    self._tries = tries
    self._fixtures = fixtures
    self._fixture_ipu_ids: set[int] = set()
    self._reset_configuration = reset_configuration
    self._held = contextlib.ExitStack()
    self._reservation: reservations.Reservation | None = None
    self._unmarked_device: hardware.Device | None = None
    self._refusal = ""
    self._lacks_sound_group = False
    self._has_marked_cases = False

  def pytest_collection_finish(self, session: pytest.Session) -> None:
    self._has_marked_cases = any(map(ipus_mark.is_on, session.items))

  def pytest_collectreport(self) -> None:
    self._held.close()  # Importing a file may have configured IPUs.

  # First, so that the wait is no part of the time that pytest-timeout counts.
  @pytest.hookimpl(hookwrapper=True, tryfirst=True)
  def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
    self._reservation, self._refusal = None, ""
    with self._held, contextlib.ExitStack() as following:
      need = ipus_mark.read(item)
      if need and not need.ipus:
        self._refusal = ipus_mark.MISUSED
      elif need and flags.use_ipu_model():
        if not need.allow_ipu_model:
          ipus = command.plural(need.ipus, "IPU")
          reason = f"Not run: it needs {ipus}, and this is the IPU model."
          item.add_marker(pytest.mark.skip(reason=reason))
      elif need:
        self._begin_try(item)
        following.enter_context(self._tries.following(item, self._release))
      yield

  def pytest_runtest_setup(self, item: pytest.Item) -> None:
    if self._tries.end_try(item.config):  # A plugin is running it again.
      self._begin_try(item)
    if self._refusal:
      raise _Refusal

  @pytest.hookimpl(hookwrapper=True, tryfirst=True)
  def pytest_runtest_makereport(
    self, item: pytest.Item, call: pytest.CallInfo[None]
  ) -> Generator[None, Any, None]:
    report = (yield).get_result()
    need = ipus_mark.read(item)
    wanted = ipus_mark.ipus_wanted_by_skip(report)
    if call.excinfo and call.excinfo.errisinstance(_Refusal):
      case_reports.make_failure(report, self._refusal)
      if self._lacks_sound_group:
        report.refusal = self._refusal
        report.longrepr = f"Not run: {self._refusal}"
    elif wanted and self._shares_a_pod():
      case_reports.make_failure(
        report,
        f"{report.longrepr[-1]} Give the case `@pytest.mark.ipus({wanted})`.",
      )
    if need or (wanted and flags.use_ipu_model()):
      report.ipus = need.ipus if need else wanted
      self._fixture_ipu_ids |= self._fixtures.ipu_ids(item)
      report.reservation = self._record()

  def steer(self, config: steering.IPUConfig) -> steering.IPUConfig:
    """Returns a configuration that attaches only to IPUs that are reserved.

    Code with no mark reserves them here, until its case or its import ends.
    """
    if not self._shares_a_pod():
      return config
    if not self._reservation:
      self._reserve_for(config)
    return steering.confine(config)

  def _reserve_for(self, config: steering.IPUConfig) -> None:
    """Holds the smallest group that suits a configuration, and no other."""
    needed = steering.ipus_needed(config)
    selected = steering.selected_devices(config)
    ids = {ipu for device in selected for ipu in device.ipus}
    fitting = [
      device
      for device in self._devices
      if len(device.ipus) >= needed and ids <= set(device.ipus)
    ]
    if not needed or not fitting or self._unmarked_device in fitting:
      return  # If none fits, the SDK refuses it.
    if self._unmarked_device:
      hooks.reset_configuration()
      self._held.close()
    size = min(len(device.ipus) for device in fitting)
    choices = fitting if ids else self._devices
    reservation = self._hold(reservations.reserve(size, choices))
    self._unmarked_device = reservation.device
    self._held.callback(setattr, self, "_unmarked_device", None)

  def _shares_a_pod(self) -> bool:
    """Returns whether this run has been asked to use IPUs."""
    is_asked = self._has_marked_cases or hardware.simulated_ipus() > 0
    return is_asked and not flags.use_ipu_model()

  @functools.cached_property
  def _devices(self) -> list[hardware.Device]:
    return reservations.devices(hardware.count_ipus())

  def _begin_try(self, item: pytest.Item) -> None:
    """Reserves a marked case's IPUs, or notes why it cannot have them."""
    self._lacks_sound_group = False
    try:
      self._reservation = self._claim(item)
    except turns.NoSoundGroupError as error:
      self._refusal, self._lacks_sound_group = str(error), True
    except (placement.NoHardwareError, command.UserError, ValueError) as error:
      self._refusal = str(error)
    else:
      self._fixture_ipu_ids = set()
      crash = case_reports.crash(item)
      crash.ipus = len(self._reservation.device.ipus)
      crash.reservation = self._record()
      self._tries.prepare_for_crash(item, crash)

  def _record(self) -> dict[str, Any] | None:
    if not self._reservation:
      return None
    return {
      **self._reservation.record(),
      "fixture_ipu_ids": sorted(self._fixture_ipu_ids),
    }

  def _release(self) -> None:
    self._reset_configuration()
    self._held.close()
    self._reservation = None

  def _claim(self, item: pytest.Item) -> reservations.Reservation:
    """Waits for a marked case's IPUs, and makes them the tests' device."""
    need = ipus_mark.read(item)
    assert need
    ipus = need.ipus
    placement.claim_ipus(ipus, _HOW_TO_GET_IPUS)
    self._held.callback(placement.release_ipus)
    if not hardware.has_group(ipus, self._devices):
      sizes = sorted({len(device.ipus) for device in self._devices})
      raise placement.NoHardwareError(
        f"Not run: this test needs a group of {ipus} IPUs, but the groups here "
        f"have the sizes {sizes}."
      )
    dispatcher = self._tries.connect()
    return self._hold(
      reservations.reserve(ipus, self._devices, dispatcher, item.nodeid)
    )

  def _hold(
    self, reserving: ContextManager[reservations.Reservation]
  ) -> reservations.Reservation:
    """Holds a group, and tells this process and its children which."""
    reservation = self._held.enter_context(reserving)
    variables = {**reservation.variables(), **children.with_hooks()}
    variables.update(self._held.enter_context(leases.grant()))
    patch = self._held.enter_context(pytest.MonkeyPatch.context())
    for name, value in variables.items():
      patch.setenv(name, value)
    return reservation
