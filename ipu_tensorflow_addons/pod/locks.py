"""Shares a pod's IPUs between the processes of one machine.

Everything is a lock on a file, so a process that is killed leaves nothing held.
`reserve` is an agreement between sweeps, on real IPUs or simulated ones.
`attach` is the simulated pod's driver.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import time
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device

_PARTITION_VARIABLES = (
  "IPUOF_CONFIG_PATH",
  "IPUOF_VIPU_API_HOST",
  "IPUOF_VIPU_API_PARTITION_ID",
)
_POLL_SECONDS = 0.05


def directory() -> Path:
  """Returns where the locks are. All who see the same IPUs get the same one."""
  if os.environ.get("IPU_ADDONS_POD"):
    return Path(os.environ["IPU_ADDONS_POD"])
  partition = ascii([os.environ.get(name) for name in _PARTITION_VARIABLES])
  name = hashlib.sha256(partition.encode()).hexdigest()[:8]
  if hardware.simulated_ipus():
    name = f"simulated-{hardware.simulated_ipus()}"
  # Not TMPDIR, which differs between users and between Bazel's sandboxes.
  return Path(f"/tmp/ipu-addons-pod-{name}")


def _open(name: str) -> int:
  locks = directory()
  with contextlib.suppress(FileExistsError):
    locks.mkdir(parents=True)
    locks.chmod(0o777)
  # Reading is enough to lock a file, so users can lock each other's.
  return os.open(locks / name, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)


class Locks(contextlib.ExitStack):
  """Locks of one kind, held until this is closed."""

  def __init__(self, kind: str) -> None:
    super().__init__()
    self._kind = kind

  def take(self, keys: Iterable[Any], wait: bool = False) -> bool:
    """Takes the locks for all of `keys`, or for none."""
    with contextlib.ExitStack() as taken:
      for key in keys:
        file = _open(f"{self._kind}-{key}")
        taken.callback(os.close, file)
        try:
          fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
          return False
      self.push(taken.pop_all())
    return True


@contextlib.contextmanager
def _alone() -> Iterator[None]:
  """Keeps others from mistaking a lock that is being tried for a held one."""
  with Locks("pod") as lock:
    lock.take(["turn"], wait=True)
    yield


def _locked(kind: str, ipus: Iterable[int]) -> set[int]:
  with Locks(kind) as trial:
    return {ipu for ipu in ipus if not trial.take([ipu])}


def reserved(ipus: Iterable[int]) -> set[int]:
  """Returns those of `ipus` that a sweep's tests have now."""
  with _alone():
    return _locked("reserved", ipus)


def attach(
  candidates: Sequence[Device], held: Locks, patience: float, poll: float
) -> Device | None:
  """Adds the first free candidate to `held`, if there is one in time.

  As with a real driver, there is no queue and no fairness.
  """
  deadline = time.monotonic() + patience
  while True:
    with _alone():
      for device in candidates:
        if held.take(device.ipus):
          return device
    if time.monotonic() >= deadline:
      return None
    time.sleep(poll)


def _room_around(device: Device, free: Sequence[Device]) -> int:
  return max(len(other.ipus) for other in free if device.ipus[0] in other.ipus)


@contextlib.contextmanager
def reserve(
  size: int, devices: Sequence[Device], preferred: int | None = None
) -> Iterator[Device]:
  """Waits for a device of `size` IPUs, and keeps other reservations off it.

  Of those who wait, one at a time marks a group as promised to it. No one else
  starts there, so narrow tests cannot keep a wide one waiting for ever.

  Args:
    size: The number of IPUs. One of `devices` must have that many.
    devices: The devices that may be used.
    preferred: The id of the device to take if it is free. Otherwise it is the
      one that leaves the widest groups whole.
  """
  ipus = {ipu for device in devices for ipu in device.ipus}
  candidates = [device for device in devices if len(device.ipus) == size]
  promised: tuple[int, ...] = ()
  with Locks("reserved") as held, Locks("promised") as promise:
    while True:
      with _alone():
        busy = _locked("reserved", ipus)
        busy |= _locked("promised", ipus.difference(promised))
        free = [device for device in devices if busy.isdisjoint(device.ipus)]
        fitting = [device for device in candidates if device in free]
        if fitting:
          chosen = min(
            fitting, key=lambda d: (d.id != preferred, _room_around(d, free))
          )
          held.take(chosen.ipus)
          promise.close()
          break
        nearest = min(candidates, key=lambda d: len(busy.intersection(d.ipus)))
        if not promised and promise.take(["any", *nearest.ipus]):
          promised = nearest.ipus
      time.sleep(_POLL_SECONDS)
    yield chosen
