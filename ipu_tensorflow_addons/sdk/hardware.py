"""Finds the IPUs, by asking the SDK's `gc-info`.

TensorFlow cannot find them: it reports two IPUs when there are none. A function
that takes an `environment` answers for a process with those variables, so that
a sweep can ask what its tests will see.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from typing import Collection, Mapping, NamedTuple, Sequence

# The variables that give the size of a simulated pod, and the SDK's own count.
SIMULATED_IPUS = "IPU_ADDONS_SIMULATED_IPUS"
IPU_COUNT = "TF_IPU_COUNT"

MAX_SIMULATED_IPUS = 256

HOW_TO_GET_IPUS = (
  "On a machine with IPUs, set TF_POPLAR_BASE to the SDK, run `bash configure` "
  "and check `gc-info -l`. With none, run `bash configure --simulate-ipus 16`."
)

# The reason that the SDK's `test_utils` gives when it skips a case.
SKIPPED_FOR_TOO_FEW = re.compile(r"Requested (\d+) IPUs, but only")

_ID = re.compile(r"Id: *\[ *(\d+) *\]")


class Device(NamedTuple):
  """An IPU or a fixed group of them.

  Attributes:
    id: The driver's number for it, which `IPUConfig.select_ipus` takes.
    ipus: The ids of the single IPUs that it consists of.
  """

  id: int
  ipus: tuple[int, ...]


def simulated_ipus(environment: Mapping[str, str] = os.environ) -> int:
  """Returns the size of the simulated pod, or 0 if there is none."""
  return _whole_number(SIMULATED_IPUS, environment) or 0


def count_ipus(environment: Mapping[str, str] = os.environ) -> int:
  """Returns TF_IPU_COUNT if it is set, or else how many IPUs are found.

  TF_IPU_COUNT can make a simulated pod smaller, but not larger.

  Raises:
    ValueError: A variable that holds a count is not a whole number.
  """
  declared = _whole_number(IPU_COUNT, environment)
  simulated = simulated_ipus(environment)
  if declared is not None:
    return min(declared, simulated) if simulated else declared
  if simulated:
    return simulated
  answer = _gc_info("--ipu-count", environment).strip()
  return int(answer) if answer.isdecimal() else 0


def devices(environment: Mapping[str, str] = os.environ) -> list[Device]:
  """Returns every device, in the driver's order."""
  if simulated := simulated_ipus(environment):
    return aligned_devices(simulated)
  return parse_listing(_gc_info("--list-devices", environment))


def aligned_devices(count: int) -> list[Device]:
  """Returns a pod's single IPUs, then its pairs, its fours and so on."""
  sizes = [2**power for power in range(count.bit_length())]
  groups = [
    tuple(range(first, first + size))
    for size in sizes
    for first in range(0, count - size + 1, size)
  ]
  return [Device(number, ipus) for number, ipus in enumerate(groups)]


def parse_listing(text: str) -> list[Device]:
  """Reads the output of `gc-info --list-devices`, for a pod or for PCIe cards.

  Each device starts a line with `-+-`. A group lists its members below that:

    -+- Id: [2], target: [Multi IPU]
     |--- Id: [1], DNC Id: [0], ...
     |--- Id: [0], DNC Id: [1], ...
  """
  found = []
  for entry in re.split(r"^ *-\+-", text, flags=re.MULTILINE)[1:]:
    matches = [_ID.search(line) for line in entry.splitlines()]
    own_id, *members = (int(match[1]) for match in matches if match)
    found.append(Device(own_id, tuple(sorted(members or [own_id]))))
  return found


def ipu_ids(found: Sequence[Device]) -> list[int]:
  """Returns the ids of the single IPUs among some devices."""
  return [device.id for device in found if len(device.ipus) == 1]


def has_group(size: int, found: Sequence[Device]) -> bool:
  """Returns whether any of the devices has exactly `size` IPUs."""
  return any(len(device.ipus) == size for device in found)


def within(ipus: tuple[int, ...], found: list[Device]) -> list[Device]:
  """Returns the devices in `found` that have no IPU but those in `ipus`."""
  return [device for device in found if set(device.ipus) <= set(ipus)]


def without(ipus: Collection[int], found: list[Device]) -> list[Device]:
  """Returns the devices in `found` that have none of `ipus`."""
  return [device for device in found if set(ipus).isdisjoint(device.ipus)]


def best_fit(wanted: Sequence[Device], free: Sequence[Device]) -> Device | None:
  """Returns the one of `wanted` that leaves the widest `free` groups whole."""

  def widest_group_around(device: Device) -> int:
    return max(len(g.ipus) for g in free if device.ipus[0] in g.ipus)

  candidates = [device for device in wanted if device in free]
  return min(candidates, key=widest_group_around, default=None)


def first_ipus(count: int, found: list[Device]) -> list[Device]:
  """Returns the devices of `count` IPUs, chosen to make the widest groups."""
  chosen: tuple[int, ...] = ()
  for device in sorted(found, key=lambda device: -len(device.ipus)):
    has_room = len(chosen) + len(device.ipus) <= count
    if has_room and set(chosen).isdisjoint(device.ipus):
      chosen += device.ipus
  return within(chosen, found)


def name_ipus(ids: Sequence[int]) -> str:
  """Returns sorted ids in words, such as "IPU 4" or "IPUs 0-3, 6"."""
  if len(ids) == 1:
    return f"IPU {ids[0]}"
  firsts = [ipu for ipu in ids if ipu - 1 not in ids]
  lasts = [ipu for ipu in ids if ipu + 1 not in ids]
  runs = (f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts))
  return f"IPUs {', '.join(runs)}"


def _whole_number(variable: str, environment: Mapping[str, str]) -> int | None:
  """Returns a variable's value, or None if it is unset or blank."""
  text = environment.get(variable, "").strip()
  if text and not text.isdecimal():
    raise ValueError(f"{variable} must be a whole number, not {text!r}.")
  return int(text) if text else None


def _gc_info(option: str, environment: Mapping[str, str]) -> str:
  """Returns what `gc-info` prints, or nothing if it is not on PATH."""
  program = shutil.which("gc-info", path=environment.get("PATH", os.defpath))
  if not program:
    return ""
  return subprocess.run(
    [program, option],
    env=environment,
    capture_output=True,
    text=True,
    check=False,
  ).stdout
