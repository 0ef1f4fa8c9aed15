"""Starts the instances of `run --instances`, in place of `poprun`."""

from __future__ import annotations

import argparse
import contextlib
import os
import subprocess
import time
from typing import Sequence

from ipu_tensorflow_addons._support import command, processes
from ipu_tensorflow_addons.sdk import instances

_MAX_INSTANCES = 64
_POLL_SECONDS, _SECONDS_TO_STOP = 0.05, 5
# poprun's options for hosts and partitions, which mean nothing on one machine.
_IGNORED_OPTIONS = (
  "--host",
  "--mpi-global-args",
  "--num-ilds",
  "--remove-partition",
  "--reset-partition",
  "--update-partition",
  "--vipu-allocation",
  "--vipu-partition",
  "--vipu-server-host",
  "--vipu-server-timeout",
)


def add_options(parser: argparse.ArgumentParser) -> None:
  add = parser.add_argument_group(
    "several processes",
    "These stand in for poprun's. Its options for hosts and partitions are "
    "accepted, and every instance runs on this machine.",
  ).add_argument
  add(
    "--instances",
    "--num-instances",
    type=command.count_of("instances", _MAX_INSTANCES),
    metavar="N",
    help="start this many copies of the program",
  )
  add(
    "--replicas",
    "--num-replicas",
    type=command.count_of("replicas"),
    metavar="R",
    help="the replicas that they have in all (default: one each)",
  )
  add(
    "--ipus-per-replica",
    type=command.count_of("IPUs"),
    metavar="K",
    help="(default: 1)",
  )
  add(
    "--only-output-from-instance",
    type=int,
    metavar="I",
    help="hide the standard output of the others",
  )
  add(*_IGNORED_OPTIONS, dest="ignored", help=argparse.SUPPRESS)
  add("-v", "--vv", action="count", help=argparse.SUPPRESS)


def is_asked(arguments: argparse.Namespace) -> bool:
  return bool(
    arguments.instances or arguments.replicas or arguments.ipus_per_replica
  )


def launch(arguments: argparse.Namespace, program: Sequence[str]) -> int:
  """Runs a command as each instance, and returns the first failure's status."""
  size, shown = arguments.instances or 1, arguments.only_output_from_instance
  replicas, spare = divmod(arguments.replicas or size, size)
  if spare:
    raise command.UserError(
      "--replicas is the number in all, so it must be a multiple of the "
      f"{size} instances, but it is {arguments.replicas}."
    )
  if shown not in (None, *range(size)):
    raise command.UserError(
      f"--only-output-from-instance must be from 0 to {size - 1}."
    )
  with contextlib.ExitStack() as stopping:
    running = []
    for rank, end in enumerate(instances.start_hub(size)):
      instance = instances.Instance(
        rank, size, replicas, arguments.ipus_per_replica or 1
      )
      process = subprocess.Popen(
        program,
        env={
          **os.environ,
          **instance.variables(),
          instances.HUB: str(end.fileno()),
        },
        pass_fds=[end.fileno()],
        stdin=subprocess.DEVNULL if rank else None,
        stdout=None if shown in (None, rank) else subprocess.DEVNULL,
        preexec_fn=processes.end_with_parent(),
      )
      end.close()
      stopping.callback(_stop, process)
      running.append(process)
    return _wait(running, stopping)


def _wait(
  running: Sequence[subprocess.Popen[bytes]], stopping: contextlib.ExitStack
) -> int:
  while True:
    statuses = [process.poll() for process in running]
    for rank, status in enumerate(statuses):
      if status:
        stopping.close()
        command.say(
          f"ipu-addons: instance {rank} ended with status {status}, so the run "
          "was stopped."
        )
        return status if status > 0 else 128 - status
    if None not in statuses:
      return 0
    time.sleep(_POLL_SECONDS)


def _stop(process: subprocess.Popen[bytes]) -> None:
  process.terminate()
  try:
    process.wait(_SECONDS_TO_STOP)
  except subprocess.TimeoutExpired:
    process.kill()
