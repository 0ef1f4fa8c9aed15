"""Keeps the processes that a case of pytest's starts from outliving its IPUs.

A lease is a folder that is there only until the case ends. Each process that
configures IPUs under it *signs*: it locks a file there, which is named for its
id, until it has detached.
"""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
import threading
import time
from pathlib import Path
from typing import Callable, Iterator

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.pod import locks

_VARIABLE = "IPU_ADDONS_LEASE"
_SIGNATURE = "process"
_SECONDS_TO_DETACH, _POLL_SECONDS = 30, 0.01


@contextlib.contextmanager
def grant() -> Iterator[dict[str, str]]:
  """Yields a new lease's variable, and then waits for its users to detach."""
  with tempfile.TemporaryDirectory(prefix="ipu-addons-", dir="/tmp") as parent:
    lease, ended = Path(parent, str(os.getpid())), Path(parent, "ended")
    lease.mkdir()
    try:
      yield {_VARIABLE: str(lease)}
    finally:
      for signature in lease.rename(ended).iterdir():
        _evict(int(signature.name.partition("-")[2]), ended)


def is_granted() -> bool:
  """Returns whether this process has granted a lease that is in force."""
  return _current().name == str(os.getpid())


def is_signed() -> bool:
  """Returns whether any process has configured IPUs under such a lease."""
  return is_granted() and any(_current().iterdir())


def has_ended() -> bool:
  """Returns whether this process has outlived the case that started it."""
  return _VARIABLE in os.environ and not _current().exists()


def sign(detach: Callable[[], None]) -> None:
  """Has a thread call `detach` when this process's lease, if any, ends."""
  if _VARIABLE not in os.environ or has_ended():
    return
  lease = _current()
  signature = locks.Locks(_SIGNATURE, lease)

  def watch() -> None:
    with signature:
      while lease.exists():
        time.sleep(_POLL_SECONDS)
      detach()

  if signature.take([os.getpid()]) and not is_granted():
    threading.Thread(target=watch, daemon=True).start()
  else:  # It is watching already, or it is the owner, which detaches itself.
    signature.close()


def _current() -> Path:
  return Path(os.environ.get(_VARIABLE, ""))


def _evict(process: int, lease: Path) -> None:
  """Waits for a process to detach, and kills it if it does not."""
  deadline = time.monotonic() + _SECONDS_TO_DETACH
  with locks.Locks(_SIGNATURE, lease) as lock:
    while not lock.take([process]):
      time.sleep(_POLL_SECONDS)
      if time.monotonic() > deadline:
        command.say(f"Killed process {process}, which kept its case's IPUs.")
        with contextlib.suppress(ProcessLookupError):
          os.kill(process, signal.SIGKILL)
        return
