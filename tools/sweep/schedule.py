"""Tells Bazel how to run the tests on a set of IPUs."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from ipu_tensorflow_addons.pod import packing, sweep_protocol
from tools.sweep.ipus import Ipus
from tools.sweep.survey import Survey

_FIRST_WITH_RESOURCES = (7, 1)
_MOST_JOBS = 2500  # Bazel warns above this.
# How many seconds a test may wait for a group, once it has been started.
_PATIENCE = 4 * 3600
# A service refuses long timeouts (BuildGrid, those over two hours), but does
# not count the time in its own queue.
_REMOTE_PATIENCE = 1800


class Invocation(NamedTuple):
  """One `bazel test`, and a description of how it shares out the IPUs."""

  method: str
  targets: list[str]
  flags: list[str]


def invocations(
  sizes: Mapping[str, int],
  ipus: Ipus,
  survey: Survey,
  durations: Mapping[str, float],
) -> list[Invocation]:
  if not sizes:
    return []
  count = len(ipus.ids)
  patience = _REMOTE_PATIENCE if ipus.remote else _PATIENCE
  timeouts = (seconds + patience for seconds in survey.timeouts())
  common = [
    "--keep_going",
    "--cache_test_results=no",
    "--test_tag_filters=",
    f"--test_env={sweep_protocol.SWEEP_IPUS}={count}",
    f"--test_env={sweep_protocol.PATIENCE}={patience}",
    f"--test_timeout={','.join(map(str, timeouts))}",
  ]
  # A test that waits for its turn takes up a job.
  jobs = f"--jobs={min(len(sizes) + count, _MOST_JOBS)}"
  if ipus.remote:
    # Bazel 7 and later would leave the logs of passes on the service.
    flags = [*common, jobs, "--remote_download_outputs=all"]
    return [Invocation("as the service routes them", list(sizes), flags)]
  if survey.version < _FIRST_WITH_RESOURCES:
    return [
      Invocation(
        f"of {size} IPUs, {count // size} at a time",
        [test for test in sizes if sizes[test] == size],
        [*common, *_at_once(count // size)],
      )
      for size in sorted(set(sizes.values()), reverse=True)
    ]

  flags = [*common, jobs, *_resources(ipus)]
  # On one device, the runs of a test would come one after another.
  repeated = survey.option("runs_per_test") not in ("", "1")
  planned = {} if repeated else packing.make(sizes, durations, ipus.devices)
  for test, device in planned.items():
    ids = ",".join(map(str, (device.id, *device.ipus)))
    # A test's name may have "=", but not ":".
    flags.append(f"--define=ipu_addons_schedule{test.replace('=', ':')}={ids}")
  method = "scheduled from their durations" if planned else "as IPUs come free"
  return [Invocation(method, list(sizes), flags)]


def _at_once(tests: int) -> list[str]:
  return [f"--jobs={tests}", f"--local_test_jobs={tests}"]


def _resources(ipus: Ipus) -> list[str]:
  count = len(ipus.ids)
  # A test takes a core too, by default. It should wait only for IPUs.
  amounts = {"ipu": count, "cpu": 2 * count}
  amounts.update({f"ipu_{ipu}": 1 for ipu in ipus.ids})
  return [
    "--define=ipu_addons_count_ipus=yes",
    "--local_test_jobs=0",  # Any other number turns resources off.
    *(f"--local_resources={name}={n}" for name, n in amounts.items()),
  ]
