"""Watches over one instance of `run --instances`, which MPICH starts this as.

On its own, MPICH's launcher for one machine exits with 0 if an instance is
killed, leaves the instances running if it is killed itself, and takes a `:`
among the program's arguments as its own.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from typing import NamedTuple

from ipu_tensorflow_addons._support import command, processes
from ipu_tensorflow_addons.cli import pmi
from ipu_tensorflow_addons.sdk import instances

# The variable that holds the `Job`, as JSON.
JOB = "IPU_ADDONS_JOB"
_SECONDS_TO_STOP = 2
# The launcher exits with the highest status, so this hides no failure's.
_STOPPED = 1


class Job(NamedTuple):
  """What every instance of a run has in common.

  Attributes:
    program: The command that each runs.
    size: How many there are.
    replicas: How many replicas each drives.
    ipus_per_replica: How many IPUs a replica has.
    shown: The only one whose standard output is shown, if there is one.
    name: A name that no other run has.
  """

  program: list[str]
  size: int
  replicas: int
  ipus_per_replica: int
  shown: int | None
  name: str


def supervise(
  job: Job, rank: int, local_rank: int, relay: pmi.Relay | None = None
) -> int:
  """Runs one instance until it ends or is interrupted. Returns its status."""
  instance = instances.Instance(
    rank, job.size, job.replicas, job.ipus_per_replica, local_rank
  )
  variables = {**instance.variables(), **(relay.variables if relay else {})}
  process = subprocess.Popen(
    job.program,
    env={**os.environ, **variables},
    close_fds=False,  # MPI reaches its launcher through one.
    stdin=subprocess.DEVNULL if rank else None,
    stdout=None if job.shown in (None, rank) else subprocess.DEVNULL,
    preexec_fn=processes.end_with_parent(),
  )
  if relay:
    relay.start()
  try:
    status = as_shell_status(process.wait())
  except KeyboardInterrupt:
    _stop(process)
    raise
  if status:
    command.say(
      f"ipu-addons: instance {rank} ended with status {status}, so the run was "
      "stopped."
    )
  elif relay and not relay.has_left:
    command.say(
      f"ipu-addons: instance {rank} ended without waiting for the others, so "
      "the run was stopped. End it with sys.exit in place of os._exit."
    )
    return _STOPPED
  return status


def as_shell_status(status: int) -> int:
  """Returns a status of `subprocess` as a shell would give it."""
  return status if status >= 0 else 128 - status


def _stop(process: subprocess.Popen[bytes]) -> None:
  for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
  process.terminate()
  try:
    process.wait(_SECONDS_TO_STOP)
  except subprocess.TimeoutExpired:
    process.kill()


def main() -> int:
  for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.default_int_handler)
  processes.end_with(os.getppid())
  job = Job(*json.loads(os.environ.pop(JOB)))
  rank = int(os.environ["PMI_RANK"])
  local_rank = int(os.environ.get("MPI_LOCALRANKID", rank))
  try:
    return supervise(job, rank, local_rank, pmi.Relay(job.name))
  except KeyboardInterrupt:
    return _STOPPED


if __name__ == "__main__":
  sys.exit(main())
