"""Finds the IPUs. TensorFlow cannot: it reports two when there are none."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from typing import NamedTuple

SIMULATED_IPUS = "IPU_ADDONS_SIMULATED_IPUS"
HOW_TO_GET_IPUS = (
  "On a machine with IPUs, set TF_POPLAR_BASE to the SDK, run `bash configure` "
  "and check `gc-info -l`. With none, run `bash configure --simulate-ipus 16`."
)

_ID = re.compile(r"Id: *\[ *(\d+) *\]")


class Device(NamedTuple):
  """An IPU or a fixed group of them, with the id that `select_ipus` takes."""

  id: int
  ipus: tuple[int, ...]


def _whole_number(variable: str) -> int | None:
  text = os.environ.get(variable, "").strip()
  if text and not text.isdecimal():
    raise ValueError(f"{variable} must be a whole number, not {text!r}.")
  return int(text) if text else None


def _gc_info(option: str) -> str:
  if not shutil.which("gc-info"):
    return ""
  return subprocess.run(
    ["gc-info", option], capture_output=True, text=True, check=False
  ).stdout


def simulated_ipus() -> int:
  """Returns the size of the simulated pod, or 0 if there is none."""
  return _whole_number(SIMULATED_IPUS) or 0


def count_ipus() -> int:
  """Returns TF_IPU_COUNT if it is set, or else how many IPUs are found."""
  claimed = _whole_number("TF_IPU_COUNT")
  if simulated_ipus():
    return (
      simulated_ipus() if claimed is None else min(claimed, simulated_ipus())
    )
  if claimed is not None:
    return claimed
  answer = _gc_info("--ipu-count").strip()
  return int(answer) if answer.isdecimal() else 0


def devices() -> list[Device]:
  """Returns every device, in the driver's order."""
  if simulated_ipus():
    return aligned_devices(simulated_ipus())
  return parse_listing(_gc_info("--list-devices"))


def aligned_devices(count: int) -> list[Device]:
  """Returns a pod's single IPUs, then its pairs, its fours and so on."""
  groups = [
    tuple(range(first, first + size))
    for size in (1 << power for power in range(count.bit_length()))
    for first in range(0, count - size + 1, size)
  ]
  return [Device(*numbered) for numbered in enumerate(groups)]


def parse_listing(text: str) -> list[Device]:
  """Reads `gc-info --list-devices`, for a pod or for PCIe cards."""
  found = []
  for entry in re.split(r"^ *-\+-", text, flags=re.MULTILINE)[1:]:
    lines = filter(None, map(_ID.search, entry.splitlines()))
    own, *members = (int(line[1]) for line in lines)
    found.append(Device(own, tuple(sorted(members)) or (own,)))
  return found


def within(ipus: tuple[int, ...], found: list[Device]) -> list[Device]:
  """Returns the devices that consist of some of `ipus`."""
  return [device for device in found if set(device.ipus) <= set(ipus)]


def first_ipus(count: int, found: list[Device]) -> list[Device]:
  """Returns the devices of `count` IPUs, chosen to make the widest groups."""
  chosen: tuple[int, ...] = ()
  for device in sorted(found, key=lambda device: -len(device.ipus)):
    if len(chosen + device.ipus) <= count and not set(chosen) & set(
      device.ipus
    ):
      chosen += device.ipus
  return within(chosen, found)
