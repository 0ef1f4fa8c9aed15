"""Finds the IPUs that a sweep's tests will see, or says why there are none."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Sequence

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.pod import faults, locks, reservations
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from tools.sweep.survey import Survey


@dataclasses.dataclass(frozen=True)
class Ipus:
  """The IPUs that a sweep may use.

  Attributes:
    devices: Each of them, and each of their groups.
    simulated: The size of the simulated pod that they are in, or 0.
    remote: Whether they are workers', in which case `devices` stands for those
      of the largest.
    lock_directory: Where the tests reserve them, if they are this machine's.
    excluded: The ids of those that the user has left out.
  """

  devices: list[hardware.Device]
  simulated: int = 0
  remote: bool = False
  lock_directory: Path | None = None
  excluded: Sequence[int] = ()

  @property
  def ids(self) -> list[int]:
    """The ids of the single IPUs."""
    return hardware.ipu_ids(self.devices)

  def __str__(self) -> str:
    count = len(self.ids)
    if self.remote:
      return f"remote workers of up to {count} IPUs"
    return command.plural(count, "simulated IPU" if self.simulated else "IPU")

  def why_unfit(self, size: int) -> str:
    """Returns why a test of this size cannot run, or nothing if it can."""
    if hardware.has_group(size, self.devices):
      return ""
    return f"It needs a group of {size} IPUs, and the sweep has {self}."


def find(
  survey: Survey, wanted: int | None, excluded: Sequence[int] = ()
) -> Ipus:
  """Returns `wanted` of the IPUs that the tests will see, or else all of them.

  Those whose ids are `excluded` are never among them.

  Raises:
    UserError: There are too few, or the tests would not use them.
  """
  environment = _test_environment(survey)
  try:
    count = wanted or hardware.count_ipus(environment)
    devices = hardware.devices(environment)
    simulated = hardware.simulated_ipus(environment)
  except ValueError as error:
    raise UserError(error) from None

  if flags.use_ipu_model(environment):
    raise UserError(
      "TF_POPLAR_FLAGS has --use_ipu_model, and these tests need IPUs. Remove "
      "that flag."
    )
  if survey.option("remote_executor"):
    if not count:
      raise UserError("Say how many IPUs the largest worker has, with --ipus.")
    if excluded:
      raise UserError(
        "--exclude-ipus cannot say which worker's IPUs it means. Leave it out."
      )
    return Ipus(hardware.aligned_devices(count), remote=True)
  if not count or not devices or not (simulated or stack.has_sdk()):
    raise UserError(f"No IPUs were found. {hardware.HOW_TO_GET_IPUS}")
  reservations.check_excluded(excluded, devices)
  faults.read(environment)
  found = Ipus(
    hardware.first_ipus(count, hardware.without(excluded, devices)),
    simulated,
    lock_directory=locks.directory(environment),
    excluded=excluded,
  )
  # The pod's own count includes those that are left out.
  if len(found.ids) < (wanted or count - len(set(excluded))):
    source = "--ipus" if wanted else hardware.IPU_COUNT
    raise UserError(
      f"{source} is {count}, but there are only {found}. Lower it, or leave it "
      "out."
    )
  return found


def _test_environment(survey: Survey) -> dict[str, str]:
  """Returns our variables, with those that Bazel and the launcher will set."""
  environment = {**os.environ, **survey.assignments("test_env")}
  if not environment.get(hardware.SIMULATED_IPUS):
    configured = survey.assignments("define").get("ipu_addons_simulated_ipus")
    environment[hardware.SIMULATED_IPUS] = configured or ""
  return environment
