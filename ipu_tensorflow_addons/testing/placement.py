"""Decides which device this process's tests run on, and names it for the log.

The device is the host, the IPU model or some IPUs, which may be simulated ones.
This module does not import TensorFlow.
"""

from __future__ import annotations

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.sdk import flags, hardware, stack

_claimed_ipus = 0
_resets = 0


class NoHardwareError(Exception):
  """A test needs IPUs that it cannot have."""


def claim_ipus(count: int, advice: str = hardware.HOW_TO_GET_IPUS) -> None:
  """Puts this process's tests on `count` IPUs, real or simulated.

  Args:
    count: How many they need.
    advice: What to tell a user who has neither an SDK nor a simulated pod.

  Raises:
    NoHardwareError: If there are not that many, with the cause and the fix.
  """
  global _claimed_ipus
  needs = f"Not run: this test needs {command.plural(count, 'IPU')}, but"
  simulated = hardware.simulated_ipus()
  if flags.use_ipu_model():
    raise NoHardwareError(
      f"{needs} TF_POPLAR_FLAGS has --use_ipu_model. Remove that flag."
    )
  if not simulated and not stack.has_sdk():
    raise NoHardwareError(
      f"{needs} this TensorFlow has no Poplar SDK. {advice}"
    )
  if simulated and stack.has_sdk():
    raise NoHardwareError(
      f"{needs} a simulated pod needs stock TensorFlow, and this is an SDK's. "
      f"Unset {hardware.SIMULATED_IPUS}."
    )
  available = hardware.count_ipus()
  if available < count and simulated:
    raise NoHardwareError(
      f"{needs} found {available} simulated ones. Raise TF_IPU_COUNT if it is "
      "set, or else --simulate-ipus."
    )
  if available < count:
    raise NoHardwareError(
      f"{needs} found {available}. Check `gc-info -l` and the IPUOF_* "
      "variables, or set TF_IPU_COUNT."
    )
  _claimed_ipus = count
  note_reset()


def release_ipus() -> None:
  """Undoes `claim_ipus`."""
  global _claimed_ipus
  _claimed_ipus = 0
  note_reset()


def note_reset() -> None:
  """Records that the device has to be configured again."""
  global _resets
  _resets += 1


def resets() -> int:
  """Returns a number that changes whenever that is so."""
  return _resets


def claimed_ipus() -> int:
  """Returns the IPUs of this test's target or mark. Most tests have 0."""
  return _claimed_ipus


def on_ipu() -> bool:
  """Returns whether tests have an IPU device, real or modelled."""
  return bool(_claimed_ipus) or flags.use_ipu_model()


def has_simulated_pod() -> bool:
  """Returns whether tests that need IPUs would get simulated ones."""
  return hardware.simulated_ipus() > 0 and not flags.use_ipu_model()


def on_simulated_pod() -> bool:
  """Returns whether this is a hardware test whose IPUs are simulated."""
  return bool(_claimed_ipus and hardware.simulated_ipus())


def header() -> list[str]:
  """Returns the lines that start every test log."""
  return [f"stack: {stack.describe()}", f"device: {_describe_device()}"]


def _describe_device() -> str:
  if _claimed_ipus:
    share = f"({_claimed_ipus} of {hardware.count_ipus()} IPUs)"
    if on_simulated_pod():
      return f"simulated pod {share}: the built-in IPU model, on the host"
    return f"IPU hardware {share}"
  if on_ipu():
    return f"{stack.describe_ipu_model()}, on the host"
  if hardware.simulated_ipus():
    pod = f"a simulated pod ({command.plural(hardware.count_ipus(), 'IPU')})"
    return f"host, and {pod} for the tests that need IPUs"
  return "host"
