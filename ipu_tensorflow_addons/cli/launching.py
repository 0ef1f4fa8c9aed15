"""Starts the instances of `run --instances`, in place of `poprun`."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import uuid
from importlib import util
from typing import Sequence

from ipu_tensorflow_addons._support import command, processes
from ipu_tensorflow_addons.cli import instance

# With these, MPICH exchanges through shared memory, and opens no socket.
ONE_MACHINE = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}

_MAX_INSTANCES = 64
# poprun's options for partitions and for its own MPI, which mean nothing here.
_IGNORED_OPTIONS = (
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
    "These stand in for poprun's. Its options for partitions are accepted, and "
    "have no effect.",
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
    "--host",
    default="localhost",
    metavar="A,B",
    help="share the instances among these machines, through ssh",
  )
  add(
    "--only-output-from-instance",
    type=int,
    metavar="I",
    help="hide the standard output of the others",
  )
  add(*_IGNORED_OPTIONS, dest="ignored", help=argparse.SUPPRESS)
  add("--joined", action="store_true", help=argparse.SUPPRESS)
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
  ipus = arguments.ipus_per_replica or 1
  name = uuid.uuid4().hex
  job = instance.Job(list(program), size, replicas, ipus, shown, name)
  if size == 1:
    return instance.supervise(job, rank=0, local_rank=0)
  hosts = [name.strip() for name in arguments.host.split(",") if name.strip()]
  environment = {**os.environ, instance.JOB: json.dumps(job)}
  environment["PYTHONUNBUFFERED"] = "1"  # Their output goes through a pipe.
  if set(hosts) <= {"localhost", "127.0.0.1", socket.gethostname()}:
    # MPICH's usual launcher would listen on every interface.
    mpiexec = [_mpich_program("mpiexec.gforker")]
    environment.update(ONE_MACHINE)
  else:
    per_host = -(-size // len(hosts))
    mpiexec = [_mpich_program("mpiexec.hydra"), "-hosts", ",".join(hosts)]
    mpiexec += ["-ppn", str(per_host)]
  status = subprocess.call(
    [*mpiexec, "-n", str(size), sys.executable, "-m", instance.__name__],
    env=environment,
    preexec_fn=processes.end_with_parent(),
  )
  return instance.as_shell_status(status)


def _mpich_program(name: str) -> str:
  """Returns the path of one of MPICH's programs, preferring pip's copy."""
  beside_python = shutil.which(name, path=sysconfig.get_path("scripts"))
  path = beside_python or shutil.which(name)
  if not path or not util.find_spec("mpi4py"):
    raise command.UserError(
      "Several instances need MPICH and mpi4py. Install both with "
      f"`{sys.executable} -m pip install mpich mpi4py`."
    )
  return path
