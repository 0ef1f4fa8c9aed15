"""Runs a hardware test of Bazel's, once a group of IPUs is reserved for it.

Usage: reservation IPUS SCHEDULED_DEVICE COMMAND...

In a sweep, the wait is no part of the test's time: the sweep lengthens Bazel's
timeout, and the test's own is applied here.
"""

from __future__ import annotations

import contextlib
import os
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Mapping, NoReturn, Sequence

from ipu_tensorflow_addons._support import processes
from ipu_tensorflow_addons._support.command import reporting_errors
from ipu_tensorflow_addons.pod import reservations, steering, sweep_protocol
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.startup import children


def _call(command: Sequence[str], variables: Mapping[str, str]) -> int:
  """Runs a test, and ends whatever it leaves that could still have its IPUs."""
  environment = {**os.environ, **variables, **children.with_hooks()}
  # Bazel signals the test too, which must have time to report where it was.
  for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
  with processes.ending_descendants():
    return subprocess.call(command, env=environment)


def _call_with_time_limit(
  command: Sequence[str], variables: Mapping[str, str]
) -> int | None:
  """Returns a swept test's status, or None if it ran out of time."""
  patience = int(os.environ[sweep_protocol.PATIENCE])
  limit = int(os.environ["TEST_TIMEOUT"]) - patience
  # Python's own timeout polls, which would hold the IPUs for longer.
  timeout = ["timeout", "--foreground", "--kill-after=10", str(limit)]
  start = time.monotonic()
  status = _call(
    [*timeout, *command], {**variables, "TEST_TIMEOUT": str(limit)}
  )
  if status and time.monotonic() - start >= limit:
    print(f"\nTimed out after {limit} s with its IPUs.", flush=True)
    return None
  if status < 0:
    name = signal.strsignal(-status)
    print(f"\nIt was ended by signal {-status} ({name}).", flush=True)
  return status


def run_in_sweep(
  size: int, scheduled_device: int | None, command: Sequence[str]
) -> NoReturn:
  """Runs a test of any rule, records its reservation, and exits."""
  devices = reservations.devices(int(os.environ[sweep_protocol.SWEEP_IPUS]))
  if not hardware.has_group(size, devices):
    sys.exit(
      f"Not run: {platform.node()} has no group of {size} IPUs. Check "
      "`gc-info -l` and the IPUOF_* variables there."
    )
  with reservations.reserve(size, devices, scheduled_device) as reservation:
    status = _call_with_time_limit(command, reservation.variables())
    record = {**reservation.record(), "timed_out": status is None}
  sweep_protocol.write_record(
    Path(os.environ["XML_OUTPUT_FILE"]),
    record,
    label=os.environ.get("TEST_TARGET", ""),
    passed=status == 0,
  )
  sys.exit(0 if status == 0 else 1)


def _run_alone(size: int, command: Sequence[str]) -> NoReturn:
  """Runs a test under a plain `bazel test`, and exits."""
  devices = []
  with contextlib.suppress(ValueError):
    devices = reservations.devices(hardware.count_ipus())
  if not hardware.has_group(size, devices):
    os.execvp(command[0], list(command))  # The runner says what is missing.
  with reservations.reserve(size, devices) as reservation:
    variables = {**reservation.variables(), steering.MAY_SELECT_ANY: "1"}
    sys.exit(0 if _call(command, variables) == 0 else 1)


def main() -> None:
  size, scheduled_device, *command = sys.argv[1:]
  if sweep_protocol.SWEEP_IPUS not in os.environ:
    _run_alone(int(size), command)
  preferred = int(scheduled_device) if scheduled_device else None
  run_in_sweep(int(size), preferred, command)


if __name__ == "__main__":
  with reporting_errors("reservation"):
    main()
