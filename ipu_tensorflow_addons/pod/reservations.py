"""Reserves a group of IPUs for one test, and describes that for the report."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import platform
import time
from typing import Any, Iterator, Sequence

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.pod import locks, steering
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device

# The ids of the IPUs that --exclude-ipus leaves out, such as "0,5".
EXCLUDED_IPUS = "IPU_ADDONS_EXCLUDED_IPUS"


@dataclasses.dataclass(frozen=True)
class Reservation:
  """A group that a test holds.

  Attributes:
    device: The group.
    pod_ipus: The ids of all the IPUs that the test could have been given.
    start: When it got the group, in seconds since 1970.
    waited: The seconds for which it had waited.
  """

  device: Device
  pod_ipus: Sequence[int]
  start: float
  waited: float

  def variables(self) -> dict[str, str]:
    """Returns the environment variables that the test gets."""
    # The SDK's decorators skip every hardware test unless they have the count.
    count = {hardware.IPU_COUNT: str(len(self.pod_ipus))}
    return {**steering.variables(self.device), **count}

  def record(self) -> dict[str, Any]:
    """Returns where and when it ran, for a `results.Attempt` that ends now."""
    return {
      "pod": f"{platform.node()}:{locks.directory().name}",
      "pod_ipus": list(self.pod_ipus),
      "simulated": bool(hardware.simulated_ipus()),
      "ipu_ids": list(self.device.ipus),
      "waited": self.waited,
      "start": self.start,
      "end": time.time(),
    }


def devices(count: int) -> list[Device]:
  """Returns the devices to choose from, when tests may use `count` IPUs.

  A process that already holds a group, such as pytest in a target of a sweep,
  has only that group to share out.
  """
  excluded = command.ids(os.environ.get(EXCLUDED_IPUS, ""))
  found = steering.held_devices() or hardware.devices()
  return hardware.first_ipus(count, hardware.without(excluded, found))


def check_excluded(excluded: Sequence[int], found: Sequence[Device]) -> None:
  """Raises UserError unless each id that is to be left out is an IPU's."""
  ipus = {ipu for device in found for ipu in device.ipus}
  if unknown := sorted(set(excluded) - ipus):
    raise command.UserError(
      f"--exclude-ipus has {unknown[0]}, but the IPUs here have the ids "
      f"{sorted(ipus)}. Give those of single IPUs."
    )


@contextlib.contextmanager
def reserve(
  size: int, choices: Sequence[Device], preferred: int | None = None
) -> Iterator[Reservation]:
  """Does as `locks.reserve`, and yields a description of the result."""
  pod = locks.directory()
  if held := steering.held_ipus():  # An ancestor has the pod's own locks.
    pod /= f"within-{held[0]}"
  pod_ipus = [device.id for device in choices if len(device.ipus) == 1]
  asked = time.time()
  with locks.reserve(size, choices, preferred, pod) as device:
    start = time.time()
    yield Reservation(device, pod_ipus, start, start - asked)
