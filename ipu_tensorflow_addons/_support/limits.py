"""Bounds what a file from someone else can cost in memory and time."""

from __future__ import annotations

import contextlib
import resource
import signal
from pathlib import Path
from types import FrameType
from typing import Iterator

_MEMORY_STATISTICS = Path("/proc/self/statm")
_DATA_PAGES_FIELD = 5  # The field of that file which RLIMIT_DATA bounds.


class Refused(ValueError):
  """A file was not read. The message names it, with the cause and the fix."""


class OutOfTime(BaseException):
  """The time ran out. No `except Exception` in a library can swallow this."""


def require_regular_file(path: Path) -> None:
  """Refuses a pipe or a device, whose reader might wait or read for ever."""
  if not path.exists():
    raise Refused(f"{path} is missing.")
  if not path.is_file():
    raise Refused(
      f"{path} is a directory, a pipe or a device. Give a regular file."
    )


def read_bytes(path: Path, max_bytes: int) -> bytes:
  """Returns the content of a regular file that has at most `max_bytes`."""
  require_regular_file(path)
  if path.stat().st_size <= max_bytes:
    with open(path, "rb") as file:
      content = file.read(max_bytes + 1)  # Some files misstate their size.
    if len(content) <= max_bytes:
      return content
  raise Refused(f"{path} is over the limit, {max_bytes >> 20} MiB.")


@contextlib.contextmanager
def memory(extra_bytes: int) -> Iterator[None]:
  """Makes allocations fail once this process has grown by `extra_bytes`.

  Only Linux offers this limit. A lower one that is already in force stays.
  """
  soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
  if _MEMORY_STATISTICS.exists():
    pages = int(_MEMORY_STATISTICS.read_text().split()[_DATA_PAGES_FIELD])
    limit = pages * resource.getpagesize() + extra_bytes
    if soft == resource.RLIM_INFINITY or limit < soft:
      resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
  try:
    yield
  finally:
    resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


@contextlib.contextmanager
def cpu_time(seconds: float) -> Iterator[None]:
  """Raises OutOfTime in the main thread after `seconds` of processor time.

  Unlike a limit on the clock, it does not depend on how busy the machine is.
  """

  def expire(signal_number: int, frame: FrameType | None) -> None:
    raise OutOfTime(f"{seconds:.0f} s of processor time")

  previous_handler = signal.signal(signal.SIGPROF, expire)
  # It repeats, in case a bare `except` or a destructor swallows the first.
  signal.setitimer(signal.ITIMER_PROF, seconds, 1)
  try:
    yield
  finally:
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, previous_handler)
