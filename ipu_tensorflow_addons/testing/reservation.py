"""Runs a hardware test of Bazel's, and reserves a group of IPUs for it.

Usage: reservation IPUS MODULE ARGUMENTS...

The test runs in a child process, which asks for the IPUs when it needs them.
This process holds them until the child, and all that it started, has ended.

In a sweep, the wait is no part of the test's time: the sweep lengthens Bazel's
timeout, and the test's own is applied here.
"""

from __future__ import annotations

import contextlib
import gc
import os
import platform
import runpy
import signal
import sys
import time
from pathlib import Path
from typing import Any, NoReturn, Sequence

from ipu_tensorflow_addons._support import isolation, processes
from ipu_tensorflow_addons._support.command import reporting_errors
from ipu_tensorflow_addons.pod import (
  last_failure,
  reservations,
  steering,
  sweep_protocol,
  turns,
)
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device
from ipu_tensorflow_addons.startup import children, hooks
from ipu_tensorflow_addons.testing import handover

_OUR_RUNNER = "ipu_tensorflow_addons.testing.runner"
_SECONDS_BEFORE_KILLING = 10


class _Timer:
  """Ends a child once it has run for too long.

  Attributes:
    limit: The seconds that it has, or 0 for no limit.
    has_expired: Whether they have run out.
  """

  def __init__(self, child: int) -> None:
    self.limit = 0.0
    self.has_expired = False
    self._child = child
    signal.signal(signal.SIGALRM, self._expire)

  def start(self, limit: float) -> None:
    self.limit = limit
    signal.setitimer(signal.ITIMER_REAL, limit, _SECONDS_BEFORE_KILLING)

  def stop(self) -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)

  def _expire(self, *_: object) -> None:
    os.kill(self._child, signal.SIGKILL if self.has_expired else signal.SIGTERM)
    self.has_expired = True


def _on_signals(handler: Any) -> None:
  for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, handler)


class _Keeper:
  """Holds the IPUs of the test that runs in a child process."""

  def __init__(
    self,
    size: int,
    pod: Sequence[Device],
    dispatcher: turns.Connection | None,
    time_limit: int,
  ) -> None:
    self._size = size
    self._pod = pod
    self._dispatcher = dispatcher
    self._time_limit = time_limit
    self._test = os.environ.get("TEST_TARGET", "").lstrip("@")
    numbers = ("TEST_SHARD_INDEX", "TEST_RUN_NUMBER")
    self._part = " ".join(os.environ.get(name, "") for name in numbers).strip()

  def keep(self, child: handover.Child) -> tuple[bool, dict[str, Any]]:
    """Returns whether the test passed, and the record of its reservation."""
    timer = _Timer(child.id)
    start = time.time()
    reservation = None
    with contextlib.ExitStack() as held:
      with processes.ending_descendants():
        # Bazel signals the test too, which needs time to report where it was.
        _on_signals(lambda *_: None)
        timer.start(self._time_limit)
        if child.asks() and not timer.has_expired:
          timer.stop()
          _on_signals(signal.SIG_DFL)
          if self._dispatcher:
            self._dispatcher.weigh(child.memory)
          reservation = held.enter_context(
            reservations.reserve(
              self._size, self._pod, self._dispatcher, self._test, self._part
            )
          )
          _on_signals(lambda *_: None)
          witness_limit = reservation.turn.time_limit or self._time_limit
          timer.start(min(self._time_limit, witness_limit))
          child.give(reservation.variables())
        status = processes.wait(child.id)
        timer.stop()
      times: dict[str, Any] = {"start": start, "end": time.time()}
      record = reservation.record() if reservation else times

    passed = status == 0 and not timer.has_expired
    if self._dispatcher:
      xml = Path(os.environ["XML_OUTPUT_FILE"])
      failed, skipped = sweep_protocol.failed_and_skipped(xml)
      record["has_skips"] = bool(skipped)
      self._dispatcher.finish(
        passed,
        has_skips=bool(skipped),
        failed_cases=failed,
        skipped_cases=skipped,
      )
    elif reservation:
      last_failure.note(self._test, self._part, reservation.device, passed)
    if timer.has_expired:
      when = "with its IPUs" if reservation else "before it asked for its IPUs"
      print(f"\nTimed out after {timer.limit:.0f} s {when}.", flush=True)
    elif status < 0:
      name = signal.strsignal(-status)
      print(f"\nIt was ended by signal {-status} ({name}).", flush=True)
    return passed, {**record, "timed_out": timer.has_expired}


def _start_in_sweep(size: int) -> None:
  """Returns in a child, which is to run the test. This process then exits."""
  pod = reservations.devices(int(os.environ[sweep_protocol.SWEEP_IPUS]))
  if not hardware.has_group(size, pod):
    sys.exit(
      f"Not run: {platform.node()} has no group of {size} IPUs. Check "
      "`gc-info -l` and the IPUOF_* variables there."
    )
  address = os.environ.pop(turns.ADDRESS, "")
  patience = int(os.environ[sweep_protocol.PATIENCE])
  time_limit = int(os.environ["TEST_TIMEOUT"]) - patience
  keeper = _Keeper(
    size, pod, turns.Connection(address) if address else None, time_limit
  )
  child = _fork(pod, TEST_TIMEOUT=str(time_limit))
  if child is None:
    return
  try:
    passed, record = keeper.keep(child)
  except turns.NoSoundGroupError as refusal:
    print(f"\nNot run: {refusal}", flush=True)
    passed, record = False, {"refusal": str(refusal)}
  sweep_protocol.write_record(
    Path(os.environ["XML_OUTPUT_FILE"]),
    record,
    label=os.environ.get("TEST_TARGET", ""),
    passed=passed,
  )
  sys.exit(0 if passed else 1)


def _start_alone(size: int) -> None:
  """Does as `_start_in_sweep`, under a plain `bazel test`."""
  pod = []
  with contextlib.suppress(ValueError):
    pod = reservations.devices(hardware.count_ipus())
  if not hardware.has_group(size, pod):
    return  # The runner says what is missing.
  if child := _fork(pod, **{steering.MAY_SELECT_ANY: "1"}):
    passed, _ = _Keeper(size, pod, None, time_limit=0).keep(child)
    sys.exit(0 if passed else 1)


def _fork(pod: Sequence[Device], **variables: str) -> handover.Child | None:
  """Does as `handover.fork`, and gives the child its first variables."""
  variables.update(reservations.count_variable(pod), **children.with_hooks())
  child = handover.fork()
  if child is None:
    os.environ.update(variables)
  return child


def run_program(size: int, command: Sequence[str]) -> NoReturn:
  """Runs a test of any rule in a sweep, with its IPUs throughout."""
  with reporting_errors("reservation"):
    _start_in_sweep(size)
    handover.take_ipus()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
      signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], list(command))


def main() -> None:
  size, module = sys.argv.pop(1), sys.argv.pop(1)
  with reporting_errors("reservation"):
    if sweep_protocol.SWEEP_IPUS in os.environ:
      _start_in_sweep(int(size))
    else:
      _start_alone(int(size))
  if module == _OUR_RUNNER:  # It takes its IPUs later, and has its own hooks.
    gc.set_threshold(isolation.GC_THRESHOLD)
  else:
    handover.take_ipus()
    hooks.install()
  runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
  main()
