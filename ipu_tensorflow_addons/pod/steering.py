"""Tells a test which IPUs it holds, and keeps its configurations to them.

An SDK has no way to hide IPUs from a process. It would give `auto_select_ipus`
the first free device, which may be reserved for a test that has not yet
attached. So a configuration is rewritten to select the held IPUs by their ids.
"""

from __future__ import annotations

import copy
import os
from typing import Any, Sequence

from ipu_tensorflow_addons.pod import leases
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device

# The SDK's or the model's, neither of which can be imported here.
IPUConfig = Any

# The ids of the IPUs that a test holds, such as "4,5".
IPU_IDS = "IPU_ADDONS_IPU_IDS"
# The driver's id of that group, which `IPUConfig.select_ipus` takes.
DEVICE_ID = "IPU_ADDONS_DEVICE_ID"
# Set under a plain `bazel test`, where a test may name any device by its id.
MAY_SELECT_ANY = "IPU_ADDONS_MAY_SELECT_ANY"


class OverreachError(Exception):
  """A configuration asks for IPUs that the test does not hold."""


def variables(device: Device) -> dict[str, str]:
  """Returns the environment variables of a test that holds `device`."""
  return {IPU_IDS: ",".join(map(str, device.ipus)), DEVICE_ID: str(device.id)}


def held_ipus() -> tuple[int, ...]:
  """Returns the ids of the IPUs that this process holds, if any."""
  ids = os.environ.get(IPU_IDS, "").split(",")
  return tuple(int(ipu) for ipu in ids if ipu)


def held_devices() -> list[Device]:
  """Returns the held group and each device within it, or none."""
  ipus = held_ipus()
  return hardware.within(ipus, hardware.devices()) if ipus else []


def selected_devices(config: IPUConfig) -> list[Device]:
  """Returns the devices that a configuration names by their ids."""
  ids = _as_list(config.select_ipus)
  return [device for device in hardware.devices() if device.id in ids]


def ipus_needed(config: IPUConfig) -> int:
  """Returns how many IPUs a configuration attaches to."""
  if config.device_connection.type.name in ("NEVER", "PRE_COMPILE"):
    return 0
  if _as_list(config.select_ipus):
    return sum(len(device.ipus) for device in selected_devices(config))
  return sum(_as_list(config.auto_select_ipus)) or 1


def confine(config: IPUConfig) -> IPUConfig:
  """Returns a configuration like this one that uses only the held IPUs.

  If the process holds none, it is returned as it is.

  Raises:
    OverreachError: It needs more IPUs than are held, names others, or comes
      after its lease has ended.
  """
  held = held_ipus()
  if not held or not (needed := ipus_needed(config)):
    return config
  if leases.has_ended():
    raise OverreachError(
      "The case that started this process has ended, and another may hold its "
      "IPUs. Start the process in the case that uses it."
    )
  if needed > len(held):
    raise OverreachError(
      f"This test configures {needed} IPUs, but its tag or mark asks for "
      f"{len(held)}. Make them agree."
    )
  devices = held_devices()
  if ids := _as_list(config.select_ipus):
    are_held = set(ids) <= {device.id for device in devices}
    if not are_held and MAY_SELECT_ANY not in os.environ:
      raise OverreachError(
        f"select_ipus is {ids}, which another test may hold. Use "
        f"auto_select_ipus, or the id in {DEVICE_ID}."
      )
    return config
  sizes = _as_list(config.auto_select_ipus) or [1]
  if chosen := _separate_devices(sizes, devices):
    config = copy.deepcopy(config)
    config.auto_select_ipus = []
    config.select_ipus = chosen
  return config


def _separate_devices(
  sizes: Sequence[int], devices: Sequence[Device]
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
