"""Keeps the processes that a case of pytest's starts from outliving its IPUs.

A lease is a folder that is there only until the case ends. Each process that
configures IPUs under it locks a file there, which is named for its id.
"""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
from pathlib import Path
from typing import Iterator

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.pod import locks

_VARIABLE = "IPU_ADDONS_LEASE"
_KIND = "process"

_signatures: list[locks.Locks] = []  # They are held for as long as it lives.


@contextlib.contextmanager
def grant() -> Iterator[dict[str, str]]:
  """Yields a new lease's variable, and then kills those who still hold it."""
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
  return Path(os.environ.get(_VARIABLE, "")).name == str(os.getpid())


def sign() -> bool:
  """Notes that this process may hold IPUs, or returns False if it is late."""
  if _VARIABLE not in os.environ or is_granted():
    return True
  lease = Path(os.environ[_VARIABLE])
  if not lease.exists():
    return False
  _signatures.append(locks.Locks(_KIND, lease))
  _signatures[-1].take([os.getpid()])
  return True


def _evict(process: int, lease: Path) -> None:
  """Kills a process that has signed, if it is alive, and waits for its end."""
  with locks.Locks(_KIND, lease) as lock:
    if not lock.take([process]):
      command.say(f"Killed process {process}, which outlived its case's IPUs.")
      with contextlib.suppress(ProcessLookupError):
        os.kill(process, signal.SIGKILL)
      lock.take([process], wait=True)
