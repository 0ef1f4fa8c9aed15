"""Finds the IPUs that a sweep's tests will see, or says why there are none."""

from __future__ import annotations

import dataclasses
import os

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from tools.sweep.survey import Survey


@dataclasses.dataclass(frozen=True)
class Ipus:
  """What a sweep may use.

  Attributes:
    devices: Their groups.
    simulated: Whether they are a simulated pod's.
    remote: Whether they are workers', in which case `devices` stands for those
      of the largest.
  """

  devices: list[hardware.Device]
  simulated: bool = False
  remote: bool = False

  @property
  def ids(self) -> list[int]:
    return [device.id for device in self.devices if len(device.ipus) == 1]

  def __str__(self) -> str:
    count = len(self.ids)
    if self.remote:
      return f"remote workers of up to {count} IPUs"
    return f"{count}{' simulated' * self.simulated} IPU{'s' * (count != 1)}"

  def why_unfit(self, size: int) -> str:
    """Returns why a test of this size cannot run, or nothing if it can."""
    if any(len(device.ipus) == size for device in self.devices):
      return ""
    return f"It needs a group of {size} IPUs, and the sweep has {self}."


def find(survey: Survey, wanted: int | None) -> Ipus:
  """Takes on the tests' environment, and looks for `wanted` IPUs or for all."""
  os.environ.update(survey.assignments("test_env"))
  if not os.environ.get(hardware.SIMULATED_IPUS):
    configured = survey.assignments("define").get("ipu_addons_simulated_ipus")
    os.environ[hardware.SIMULATED_IPUS] = configured or ""
  try:
    count, devices = wanted or hardware.count_ipus(), hardware.devices()
    simulated = bool(hardware.simulated_ipus())
  except ValueError as error:
    raise UserError(error) from None

  if flags.use_ipu_model():
    raise UserError(
      "TF_POPLAR_FLAGS has --use_ipu_model, and these tests need IPUs. Remove "
      "that flag."
    )
  if survey.option("remote_executor"):
    if not count:
      raise UserError("Say how many IPUs the largest worker has, with --ipus.")
    return Ipus(hardware.aligned_devices(count), remote=True)
  if not count or not devices or not (simulated or stack.has_sdk()):
    raise UserError(f"No IPUs were found. {hardware.HOW_TO_GET_IPUS}")
  found = Ipus(hardware.first_ipus(count, devices), simulated)
  if len(found.ids) < count:
    raise UserError(
      f"{'--ipus' if wanted else 'TF_IPU_COUNT'} is {count}, but there are "
      f"only {found}. Lower it, or leave it out."
    )
  return found
