"""Times the contenders on one row, in turn, once their results agree."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO, Any, Iterator, Mapping, Sequence

import numpy as np

from benchmarks.speed import workloads
from ipu_tensorflow_addons._support.command import UserError

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}

_TOLERANCE = 5e-3  # Of an array's root mean square.
_PAUSE_SECONDS = 0.03


class _Worker:
  """The near end of a contender's process. worker.py is the far end."""

  def __init__(
    self, name: str, process: subprocess.Popen, log: IO[str]
  ) -> None:
    self._name, self._process, self._log = name, process, log

  def ask(self, command: str) -> Any:
    """Sends a command, and returns its answer."""
    assert self._process.stdin and self._process.stdout
    with contextlib.suppress(BrokenPipeError):
      self._process.stdin.write(f"{command}\n".encode())
    answer = self._process.stdout.readline()
    if not answer:
      self._log.seek(0)
      raise UserError(f"{self._name} stopped:\n{self._log.read()[-2000:]}")
    return json.loads(answer)


@contextlib.contextmanager
def _started(name: str, python: str, row: workloads.Row) -> Iterator[_Worker]:
  index = workloads.ROWS.index(row)
  kernels = {"IPU_ADDONS_KERNELS": "plain"} if name == "plain" else {}
  with tempfile.TemporaryFile("w+") as log, subprocess.Popen(
    [python, "-m", "benchmarks.speed.worker", name, str(index)],
    bufsize=0,
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    stderr=log,
    env={**ENVIRONMENT, **kernels},
  ) as process:
    try:
      yield _Worker(name, process, log)
    finally:
      process.kill()


def check_agreement(
  name: str, results: Sequence[Any], ours: Sequence[Any]
) -> None:
  """Raises a UserError unless a peer's results are close to ours.

  A peer may give fewer arrays than ours, which are then our first ones.
  """
  # The gradient of the keys' bias is zero but for rounding.
  floor = 1e-3 * np.std(ours[0])
  for index, (theirs, own) in enumerate(zip(results, ours)):
    size = max(np.linalg.norm(own), floor * len(own))
    error = np.linalg.norm(np.subtract(theirs, own)) / size
    if not error <= _TOLERANCE:
      raise UserError(
        f"Result {index} of {name} differs from ours by {error:.2g} of its "
        "size, so their times cannot be compared."
      )


def run(
  row: workloads.Row, pythons: Mapping[str, str], rounds: int
) -> dict[str, dict[str, Any]]:
  """Returns the figures of each contender that can do the row's work."""
  with contextlib.ExitStack() as stack:
    workers = {
      name: stack.enter_context(_started(name, python, row))
      for name, python in pythons.items()
    }
    for worker in workers.values():
      worker.ask("ready")
    started = {name: worker.ask("start") for name, worker in workers.items()}
    figures = {name: start for name, start in started.items() if start}
    results = {name: start.pop("results") for name, start in figures.items()}
    for name in figures:
      check_agreement(name, results[name], results["ours"])
      figures[name]["seconds"] = []
    # A contender inherits the caches and spinning threads of the one before.
    shuffled = np.random.default_rng(0).permutation
    for _ in range(rounds):
      for name in shuffled(list(figures)):
        time.sleep(_PAUSE_SECONDS)
        figures[name]["seconds"].append(workers[name].ask("turn"))
    for name in figures:
      figures[name].update(workers[name].ask("memory"))
    return figures
