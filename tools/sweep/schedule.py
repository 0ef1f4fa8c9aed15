"""Makes the `bazel test` commands that share a set of IPUs between tests."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from ipu_tensorflow_addons.pod import (
  locks,
  packing,
  reservations,
  sweep_protocol,
)
from ipu_tensorflow_addons.sdk.hardware import Device
from tools.sweep.ipus import Ipus
from tools.sweep.survey import Survey

_FIRST_BAZEL_WITH_RESOURCES = (7, 1)
_MAX_JOBS = 2500  # Bazel warns above this.
# How many seconds a test may wait for a group, once it has been started.
_PATIENCE = 4 * 3600
# A service refuses long timeouts (BuildGrid, those over two hours), but does
# not count the time in its own queue.
_REMOTE_PATIENCE = 1800


class Invocation(NamedTuple):
  """One `bazel test`.

  Attributes:
    method: Tells the user how it shares out the IPUs.
    targets: The labels of its tests.
    flags: Those that the sweep adds to the user's.
    devices: The device that is scheduled for each test, if they are.
  """

  method: str
  targets: list[str]
  flags: list[str]
  devices: Mapping[str, Device] = {}


def invocations(
  sizes: Mapping[str, int],
  ipus: Ipus,
  survey: Survey,
  durations: Mapping[str, float],
) -> list[Invocation]:
  """Returns the commands to run, one after another. Usually there is one.

  Args:
    sizes: The number of IPUs that each test needs, by label.
    ipus: Those that the tests may use.
    survey: Gives Bazel's version and the user's options.
    durations: The seconds that each test took in earlier sweeps.
  """
  if not sizes:
    return []
  count = len(ipus.ids)
  flags = _common_flags(ipus, survey)
  if ipus.lock_directory:
    flags.append(f"--test_env={locks.DIRECTORY_VARIABLE}={ipus.lock_directory}")
    flags.append(f"--sandbox_writable_path={ipus.lock_directory}")
  if not ipus.remote and survey.version < _FIRST_BAZEL_WITH_RESOURCES:
    return _one_size_at_a_time(sizes, count, flags)

  # A test that waits for its turn takes up a job.
  flags.append(f"--jobs={min(len(sizes) + count, _MAX_JOBS)}")
  if ipus.remote:
    # Bazel 7 and later would leave the logs of passes on the service.
    flags.append("--remote_download_outputs=all")
    return [Invocation("as the service routes them", list(sizes), flags)]

  flags += _resource_flags(ipus)
  # On one device, the runs of a repeated test would come one after another.
  is_repeated = survey.option("runs_per_test") not in ("", "1")
  devices = (
    {} if is_repeated else packing.schedule(sizes, durations, ipus.devices)
  )
  flags += [_device_flag(test, device) for test, device in devices.items()]
  method = "scheduled from their durations" if devices else "as IPUs come free"
  return [Invocation(method, list(sizes), flags, devices)]


def _common_flags(ipus: Ipus, survey: Survey) -> list[str]:
  """Returns the flags that have every test run, with time to wait for IPUs."""
  patience = _REMOTE_PATIENCE if ipus.remote else _PATIENCE
  timeouts = [str(seconds + patience) for seconds in survey.timeouts()]
  excluded = ",".join(map(str, ipus.excluded))
  return [
    "--keep_going",
    "--cache_test_results=no",
    "--test_tag_filters=",
    f"--test_env={sweep_protocol.SWEEP_IPUS}={len(ipus.ids)}",
    f"--test_env={sweep_protocol.PATIENCE}={patience}",
    f"--test_env={reservations.EXCLUDED_IPUS}={excluded}",
    f"--test_timeout={','.join(timeouts)}",
  ]


def _one_size_at_a_time(
  sizes: Mapping[str, int], ipu_count: int, flags: list[str]
) -> list[Invocation]:
  """Returns a command for each size, for a Bazel that cannot count IPUs."""
  commands = []
  for size in sorted(set(sizes.values()), reverse=True):
    at_once = ipu_count // size
    commands.append(
      Invocation(
        f"of {size} IPUs, {at_once} at a time",
        [test for test in sizes if sizes[test] == size],
        [*flags, f"--jobs={at_once}", f"--local_test_jobs={at_once}"],
      )
    )
  return commands


def _resource_flags(ipus: Ipus) -> list[str]:
  """Returns the flags that have Bazel start a test only if it has the IPUs."""
  count = len(ipus.ids)
  # A test takes a core too, by default. It should wait only for IPUs.
  amounts = {"ipu": count, "cpu": 2 * count}
  amounts.update({f"ipu_{ipu}": 1 for ipu in ipus.ids})
  return [
    "--define=ipu_addons_count_ipus=yes",
    "--local_test_jobs=0",  # Any other number turns resources off.
    *(f"--local_resources={name}={n}" for name, n in amounts.items()),
  ]


def _device_flag(label: str, device: Device) -> str:
  """Returns the flag by which `ipu_py_test` learns of a test's device."""
  key = label.replace("=", ":")  # A test's name may have "=", but not ":".
  ids = ",".join(map(str, (device.id, *device.ipus)))
  return f"--define=ipu_addons_schedule{key}={ids}"
