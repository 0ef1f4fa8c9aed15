"""Runs BuildGrid and simulated workers on loopback, until interrupted.

It prints the engine's URL once the workers have joined. Anyone on this machine
can run commands as you through that URL.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from pathlib import Path

import database
import engine
import processes

from ipu_tensorflow_addons._support import command

_SIZES = (1, 2, 4, 8, 16)
_WORKER = Path(__file__).with_name("worker.py")


def _parse() -> argparse.Namespace:
  parser = argparse.ArgumentParser(".ci/farm/start", description=__doc__)
  parser.add_argument(
    "directory",
    type=Path,
    metavar="DIRECTORY",
    help="a new or empty directory for the CAS, the pods and the logs",
  )
  parser.add_argument(
    "sizes",
    type=int,
    nargs="*",
    default=[4, 16],
    metavar="IPUS",
    help="the size of each worker (default: 4 16)",
  )
  arguments = parser.parse_args()
  if len(set(arguments.sizes) & set(_SIZES)) < len(arguments.sizes):
    parser.error(f"IPUS must be different ones of {_SIZES}.")
  if any(arguments.directory.glob("*")):
    parser.error(f"{arguments.directory} is not empty.")
  return arguments


def main() -> None:
  arguments = _parse()
  directory = arguments.directory.resolve()
  directory.mkdir(parents=True, exist_ok=True)

  with contextlib.ExitStack() as stack:
    dsn = stack.enter_context(database.serve(directory))
    address, server = stack.enter_context(engine.serve(dsn, directory))
    workers = {}
    for size in arguments.sizes:
      home = directory / f"worker-{size}"
      workers[home] = stack.enter_context(
        processes.service(
          [sys.executable, _WORKER, address, str(size), home],
          home.with_suffix(".log"),
        )
      )
    for home, worker in workers.items():
      worker.wait_until((home / "pid").exists)
    print(f"grpc://{address}", flush=True)

    # The farm outlives a worker, so that a test can kill one.
    while True:
      server.check()
      time.sleep(1)


if __name__ == "__main__":
  command.run("farm", main)
