"""Sends a rerun to other IPUs where no dispatcher does, as on a remote worker.

A failure leaves a link beside the pod's locks, which names its device.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Sequence

from ipu_tensorflow_addons.pod import locks
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device


def note(test: str, part: str, device: Device, passed: bool) -> None:
  """Remembers where a run has failed, or forgets that once one has passed."""
  link = _link(test, part)
  with contextlib.suppress(OSError):
    link.unlink(missing_ok=True)
    if not passed:
      link.symlink_to(str(device.id))


def avoid(
  test: str, part: str, size: int, pod: Sequence[Device]
) -> Sequence[Device]:
  """Returns the devices but that of the last failure, if one of them fits."""
  try:
    failed_on = os.readlink(_link(test, part))
  except OSError:
    return pod
  others = [device for device in pod if str(device.id) != failed_on]
  return others if hardware.has_group(size, others) else pod


def _link(test: str, part: str) -> Path:
  # A link is made and read in one step, and nothing here follows it.
  digest = hashlib.sha256(ascii([test, part]).encode()).hexdigest()[:16]
  return locks.directory() / f"failed-{digest}"
