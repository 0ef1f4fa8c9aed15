"""Shares a pod's IPUs between the processes of one machine.

Everything is a lock on a file, so a process that is killed leaves nothing held.
`reserve` is an agreement between tests, on real IPUs or simulated ones.
`attach` is the simulated pod's driver. The locks are of these kinds:

  reserved-N    A test has IPU N.
  promised-N    A test that is waiting is next on IPU N.
  promised-any  Some test has a promise. Only one may at a time.
  attached-N    A process is attached to IPU N of the simulated pod.
  pod-turn      A process is looking at the other locks, or changing them.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import time
from pathlib import Path
from typing import Iterable, Iterator, Mapping, Sequence

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device

DIRECTORY_VARIABLE = "IPU_ADDONS_POD"
_PARTITION_VARIABLES = (
  "IPUOF_CONFIG_PATH",
  "IPUOF_VIPU_API_HOST",
  "IPUOF_VIPU_API_PARTITION_ID",
)
_POLL_SECONDS = 0.05

# Those of the lock files that this process has open.
_descriptors: set[int] = set()


def directory(environment: Mapping[str, str] = os.environ) -> Path:
  """Returns where the locks are, for a process with this environment.

  All processes that see the same IPUs get the same directory.
  """
  if chosen := environment.get(DIRECTORY_VARIABLE):
    return Path(chosen).absolute()
  config, host, partition = (environment.get(n) for n in _PARTITION_VARIABLES)
  where = [config and os.path.realpath(config), host, partition]
  digest = hashlib.sha256(ascii([part or None for part in where]).encode())
  name = digest.hexdigest()[:8]
  if simulated := hardware.simulated_ipus(environment):
    name = f"simulated-{simulated}" + (f"-{name}" if any(where) else "")
  # Not TMPDIR, which differs between users and between Bazel's sandboxes.
  return Path(f"/tmp/ipu-addons-pod-{name}")


def make_directory(pod: Path) -> None:
  """Makes a pod's `directory` for every user, unless it is there."""
  with _writing_in(pod), contextlib.suppress(FileExistsError):
    pod.mkdir(parents=True)
    pod.chmod(0o777)


@contextlib.contextmanager
def _writing_in(pod: Path) -> Iterator[None]:
  try:
    yield
  except OSError as error:
    raise UserError(
      f"Cannot lock IPUs in {pod}: {error.strerror}. Set "
      f"{DIRECTORY_VARIABLE} to a folder that tests can write to. Under a "
      "plain `bazel test`, one outside /tmp needs --sandbox_writable_path."
    ) from None


class Locks(contextlib.ExitStack):
  """Locks of one kind, held until this is closed."""

  def __init__(self, kind: str, pod: Path | None = None) -> None:
    """Takes the kind, and the pod's `directory` if it is not this process's."""
    super().__init__()
    self._kind = kind
    self._directory = pod or directory()

  def take(self, keys: Iterable[int | str], wait: bool = False) -> bool:
    """Takes the locks for all of `keys` or for none, and returns which."""
    operation = fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB
    make_directory(self._directory)
    with contextlib.ExitStack() as taken:
      for key in keys:
        descriptor = self._open(key)
        _descriptors.add(descriptor)
        taken.callback(_close, descriptor)
        try:
          fcntl.flock(descriptor, operation)
        except BlockingIOError:
          return False
      self.push(taken.pop_all())
    return True

  def _open(self, key: int | str) -> int:
    # Reading is enough to lock a file, so users can lock each other's.
    flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW
    with _writing_in(self._directory):
      return os.open(self._directory / f"{self._kind}-{key}", flags, 0o644)


def _close(descriptor: int) -> None:
  _descriptors.remove(descriptor)
  os.close(descriptor)


def _drop_inherited_locks() -> None:
  """Keeps a forked child from holding its parent's locks after it."""
  for descriptor in _descriptors:
    with open(os.devnull) as nothing:
      os.dup2(nothing.fileno(), descriptor, inheritable=False)


os.register_at_fork(after_in_child=_drop_inherited_locks)


def attach(
  candidates: Sequence[Device], held: Locks, patience: float, poll: float
) -> Device | None:
  """Attaches to the first of the simulated pod's `candidates` that is free.

  As with a real driver, there is no queue and no fairness.

  Args:
    candidates: The devices that would do.
    held: Locks of the kind "attached", to which the device's are added.
    patience: The seconds to keep trying for.
    poll: The seconds between tries.

  Returns:
    The device, or None if none came free in time.
  """
  deadline = time.monotonic() + patience
  while True:
    with _own_turn():
      for device in candidates:
        if held.take(device.ipus):
          return device
    if time.monotonic() >= deadline:
      return None
    time.sleep(poll)


@contextlib.contextmanager
def reserve(
  size: int,
  devices: Sequence[Device],
  preferred: int | None = None,
  pod: Path | None = None,
) -> Iterator[Device]:
  """Waits for a device of `size` IPUs, and keeps other reservations off it.

  Of those who wait, one at a time marks a group as promised to it. No one else
  starts there, so narrow tests cannot keep a wide one waiting for ever.

  Args:
    size: The number of IPUs. One of `devices` must have that many.
    devices: The devices that may be used.
    preferred: The id of the device to take if it is free. Otherwise it is the
      one that leaves the widest groups whole.
    pod: The pod's `directory`, if it is not this process's.
  """
  ipus = {ipu for device in devices for ipu in device.ipus}
  candidates = [device for device in devices if len(device.ipus) == size]
  promised: tuple[int, ...] = ()
  with Locks("reserved", pod) as held, Locks("promised", pod) as promise:
    while True:
      with _own_turn(pod):
        busy = _locked("reserved", ipus, pod)
        busy |= _locked("promised", ipus.difference(promised), pod)
        free = [device for device in devices if busy.isdisjoint(device.ipus)]
        favourite = [device for device in candidates if device.id == preferred]
        chosen = hardware.best_fit(favourite, free) or hardware.best_fit(
          candidates, free
        )
        if chosen is not None:
          held.take(chosen.ipus)
          promise.close()
          break
        least_busy = min(
          candidates, key=lambda device: len(busy.intersection(device.ipus))
        )
        if not promised and promise.take(["any", *least_busy.ipus]):
          promised = least_busy.ipus
      time.sleep(_POLL_SECONDS)
    yield chosen


def reserved(ipus: Iterable[int], pod: Path | None = None) -> set[int]:
  """Returns those of `ipus` that a sweep's tests have now.

  Args:
    ipus: The ids to ask about.
    pod: The pod's `directory`, if it is not this process's.
  """
  with _own_turn(pod):
    return _locked("reserved", ipus, pod)


@contextlib.contextmanager
def _own_turn(pod: Path | None = None) -> Iterator[None]:
  """Waits until no other process is using the locks.

  The only way to test a lock is to take it. Without turns, others would mistake
  a lock that is being tested for one that is held.
  """
  with Locks("pod", pod) as lock:
    lock.take(["turn"], wait=True)
    yield


def _locked(
  kind: str, ipus: Iterable[int], pod: Path | None = None
) -> set[int]:
  """Returns those of `ipus` whose locks of this kind are held."""
  with Locks(kind, pod) as trial:
    return {ipu for ipu in ipus if not trial.take([ipu])}
