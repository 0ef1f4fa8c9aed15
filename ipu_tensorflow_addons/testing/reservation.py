"""Runs a hardware test of a sweep, once a group of IPUs is reserved for it.

Usage: reservation IPUS SCHEDULED_DEVICE COMMAND...

The wait is no part of the test's time: the sweep lengthens Bazel's timeout, and
the test's own is applied here.
"""

from __future__ import annotations

import os
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Sequence

from ipu_tensorflow_addons.pod import locks, sweep_protocol
from ipu_tensorflow_addons.sdk import hardware

# Tells the test which IPUs it has, as ids separated by spaces.
_RESERVED = "IPU_ADDONS_RESERVED_IPUS"


def reserved_devices() -> list[hardware.Device]:
  """Returns the devices that this test may use, or none outside a sweep."""
  ipus = tuple(map(int, os.environ.get(_RESERVED, "").split()))
  return hardware.within(ipus, hardware.devices()) if ipus else []


def _run(
  command: Sequence[str], device: hardware.Device, pod_size: int
) -> int | None:
  """Returns the command's status, or None if it ran out of time."""
  patience = int(os.environ[sweep_protocol.PATIENCE])
  limit = int(os.environ["TEST_TIMEOUT"]) - patience
  variables = {
    **os.environ,
    _RESERVED: " ".join(map(str, device.ipus)),
    "TEST_TIMEOUT": str(limit),
    hardware.IPU_COUNT: str(pod_size),
  }
  # Python's own timeout polls, which would hold the IPUs for longer.
  timeout = ["timeout", "--foreground", "--kill-after=10", str(limit)]
  start = time.monotonic()
  status = subprocess.call([*timeout, *command], env=variables)
  if status and time.monotonic() - start >= limit:
    print(f"\nTimed out after {limit} s with its IPUs.", flush=True)
    return None
  if status < 0:
    name = signal.strsignal(-status)
    print(f"\nIt was ended by signal {-status} ({name}).", flush=True)
  return status


def main() -> None:
  size = int(sys.argv[1])
  scheduled_device = int(sys.argv[2]) if sys.argv[2] else None
  command = sys.argv[3:]
  sweep_ipus = int(os.environ[sweep_protocol.SWEEP_IPUS])
  devices = hardware.first_ipus(sweep_ipus, hardware.devices())
  if all(len(device.ipus) != size for device in devices):
    sys.exit(
      f"Not run: {platform.node()} has no group of {size} IPUs. Check "
      "`gc-info -l` and the IPUOF_* variables there."
    )
  pod_ipus = [device.id for device in devices if len(device.ipus) == 1]
  asked = time.time()
  with locks.reserve(size, devices, scheduled_device) as device:
    start = time.time()
    status = _run(command, device, len(pod_ipus))
    end = time.time()
  record = {
    "pod": f"{platform.node()}:{locks.directory().name}",
    "pod_ipus": pod_ipus,
    "simulated": bool(hardware.simulated_ipus()),
    "ipu_ids": device.ipus,
    "waited": start - asked,
    "start": start,
    "end": end,
    "timed_out": status is None,
  }
  sweep_protocol.write_record(Path(os.environ["XML_OUTPUT_FILE"]), record)
  sys.exit(0 if status == 0 else 1)


if __name__ == "__main__":
  main()
