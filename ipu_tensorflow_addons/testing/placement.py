"""Decides which device a test runs on. It does not import TensorFlow."""

from __future__ import annotations

import os

from ipu_tensorflow_addons.sdk import flags, hardware, stack

_IPUS_VARIABLE = "IPU_ADDONS_TEST_IPUS"


class NoHardwareError(Exception):
  """A test needs IPUs that it cannot have."""


def claim_ipus(count: int) -> None:
  """Puts this process's tests on `count` IPUs, real or simulated."""
  needs = f"Not run: this test needs {count} IPU{'s' * (count > 1)}, but"
  simulated = hardware.simulated_ipus()
  if flags.use_ipu_model():
    raise NoHardwareError(
      f"{needs} TF_POPLAR_FLAGS has --use_ipu_model. Remove that flag."
    )
  if not simulated and not stack.has_sdk():
    raise NoHardwareError(
      f"{needs} this TensorFlow has no Poplar SDK. {hardware.HOW_TO_GET_IPUS}"
    )
  if simulated and stack.has_sdk():
    raise NoHardwareError(
      f"{needs} a simulated pod needs stock TensorFlow, and this is an SDK's. "
      f"Unset {hardware.SIMULATED_IPUS}."
    )
  available = hardware.count_ipus()
  if available < count:
    raise NoHardwareError(
      f"{needs} found {available} simulated ones. Raise TF_IPU_COUNT if it is "
      "set, or else configure's --simulate-ipus."
      if simulated
      else f"{needs} found {available}. Check `gc-info -l` and the IPUOF_* "
      "variables, or set TF_IPU_COUNT."
    )
  # The SDK's decorators skip every hardware test unless this is set.
  os.environ["TF_IPU_COUNT"] = str(available)
  os.environ[_IPUS_VARIABLE] = str(count)


def claimed_ipus() -> int:
  """Returns the `ipus` of this test's target."""
  return int(os.environ.get(_IPUS_VARIABLE, "0"))


def on_ipu() -> bool:
  """Whether tests have an IPU device, real or modelled."""
  return bool(claimed_ipus()) or flags.use_ipu_model()


def on_simulated_pod() -> bool:
  return bool(claimed_ipus() and hardware.simulated_ipus())


def _describe_device() -> str:
  if claimed_ipus():
    share = f"({claimed_ipus()} of {hardware.count_ipus()} IPUs)"
    if on_simulated_pod():
      return f"simulated pod {share}: the built-in IPU model, on the host"
    return f"IPU hardware {share}"
  if on_ipu():
    owner = (
      "Poplar's IPU Model" if stack.has_sdk() else "the built-in IPU model"
    )
    return f"{owner}, on the host"
  return "host, portable back end"


def header() -> list[str]:
  """Returns the lines that start every test log."""
  return [f"stack: {stack.describe()}", f"device: {_describe_device()}"]
