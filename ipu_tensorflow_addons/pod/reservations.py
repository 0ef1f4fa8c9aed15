"""Reserves a group of IPUs for one test, and describes that for the report."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import platform
import time
from typing import Any, Iterator, Sequence

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.pod import last_failure, locks, steering, turns
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device

# The ids of the IPUs that --exclude-ipus leaves out, such as "0,5".
EXCLUDED_IPUS = "IPU_ADDONS_EXCLUDED_IPUS"


@dataclasses.dataclass(frozen=True)
class Reservation:
  """A group that a test holds.

  Attributes:
    device: The group.
    pod: The devices that the sweep may use.
    turn: The terms on which the test has it.
    start: When it got the group, in seconds since 1970.
    waited: The seconds for which it had waited.
  """

  device: Device
  pod: Sequence[Device]
  turn: turns.Turn
  start: float
  waited: float

  def variables(self) -> dict[str, str]:
    """Returns the environment variables that the test gets."""
    return {**steering.variables(self.device), **count_variable(self.pod)}

  def record(self) -> dict[str, Any]:
    """Returns where and when it ran, for a `results.Attempt` that ends now."""
    return {
      "pod": f"{platform.node()}:{locks.directory().name}",
      "pod_ipus": hardware.ipu_ids(self.pod),
      "simulated": bool(hardware.simulated_ipus()),
      "ipu_ids": list(self.device.ipus),
      "waited": self.waited,
      "start": self.start,
      "end": time.time(),
      "is_extra": self.turn.is_extra,
    }


def count_variable(pod: Sequence[Device]) -> dict[str, str]:
  """Returns the variable without which the SDK skips every hardware test."""
  return {hardware.IPU_COUNT: str(len(hardware.ipu_ids(pod)))}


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
  size: int,
  pod: Sequence[Device],
  dispatcher: turns.Connection | None = None,
  test: str = "",
  part: str = "",
) -> Iterator[Reservation]:
  """Waits for a group, and holds it until the block ends.

  Args:
    size: Its number of IPUs.
    pod: The devices that the sweep may use.
    dispatcher: The one that gives the test its turn, if any. The caller tells
      it how the run has ended.
    test: The test's label.
    part: Its shard or repeat, if it has several.

  Raises:
    turns.NoSoundGroupError: Each group of that size has a suspect IPU.
  """
  directory = locks.directory()
  if held := steering.held_ipus():  # An ancestor has the pod's own locks.
    directory /= f"within-{held[0]}"
  asked = time.time()
  if dispatcher:
    turn = dispatcher.start(test, part, size)
  else:
    turn = turns.Turn(last_failure.avoid(test, part, size, pod))
  with locks.reserve(size, turn.choices, turn.preferred, directory) as device:
    if dispatcher:
      dispatcher.hold(device)
    start = time.time()
    yield Reservation(device, pod, turn, start, start - asked)
