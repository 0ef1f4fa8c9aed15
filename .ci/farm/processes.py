"""Starts processes that cannot outlive the one that started them."""

from __future__ import annotations

import contextlib
import dataclasses
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from ipu_tensorflow_addons._support import command

_STARTUP_SECONDS = 120


@contextlib.contextmanager
def tethered(
  arguments: Sequence[str | Path], **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
  """Yields a process, which ends with its descendants when the block does."""
  reaper = [sys.executable, "-IS", str(Path(__file__).with_name("reaper.py"))]
  process = subprocess.Popen(
    arguments, stdin=subprocess.DEVNULL, start_new_session=True, **options
  )
  # The pipe closes even if we are killed. In a session of its own, the reaper
  # does not get the terminal's Ctrl-C.
  with process, subprocess.Popen(
    [*reaper, str(process.pid)], stdin=subprocess.PIPE, start_new_session=True
  ) as watcher:
    try:
      yield process
    finally:
      # After a Ctrl-C, leaving the `with` would not wait.
      watcher.communicate()


@dataclasses.dataclass
class Service:
  process: subprocess.Popen[bytes]
  log: Path

  def _failure(self, what: str) -> command.UserError:
    tail = self.log.read_text(errors="replace")[-2000:]
    return command.UserError(
      f"{self.log.stem} {what}. {self.log} ends:\n{tail}"
    )

  def check(self) -> None:
    if self.process.poll() is not None:
      raise self._failure(f"ended with status {self.process.returncode}")

  def wait_until(self, is_ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _STARTUP_SECONDS
    while not is_ready():
      self.check()
      if time.monotonic() > deadline:
        raise self._failure(f"was not ready in {_STARTUP_SECONDS} s")
      time.sleep(0.1)


@contextlib.contextmanager
def service(
  arguments: Sequence[str | Path], log: Path, **options: Any
) -> Iterator[Service]:
  with log.open("ab") as output, tethered(
    arguments, stdout=output, stderr=output, **options
  ) as process:
    yield Service(process, log)


def run(arguments: Sequence[str | Path], log: Path, **options: Any) -> None:
  """Runs a step that must succeed."""
  with service(arguments, log, **options) as step:
    if step.process.wait():
      step.check()
