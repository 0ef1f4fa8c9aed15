"""Tests a package in clean environments. See `--help`."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import threading
import time
from concurrent import futures
from pathlib import Path

from tools.evaluate import cells, job, limited, options, report
from tools.evaluate.cells import Cell
from tools.reporting import writing
from tools.toolbox import command
from tools.toolbox.command import UserError


def _compare(old_path: Path, new_path: Path) -> None:
  old, new = report.read(old_path)[1], report.read(new_path)[1]
  print(*report.changes(old, new), sep="\n")
  failures = report.new_failures(old, new)
  print(f"New failures: {len(failures)}")
  sys.exit(1 if failures else 0)


def _resume(matrix: list[Cell], work: job.Job, directory: Path) -> list[Cell]:
  """Takes over the results of the same job, if it was cut short."""
  if not (directory / writing.JSON).exists():
    return matrix
  fingerprint, earlier = report.read(directory)
  done = {cell.name: cell for cell in earlier if cell.status}
  if not done or len(done) == len(earlier):
    return matrix
  if fingerprint != work.fingerprint:
    print("Starting again: the package, its tests or the options have changed.")
    return matrix
  print(f"Resuming from {directory}")
  return [done.get(cell.name, cell) for cell in matrix]


def _run(
  matrix: list[Cell], work: job.Job, asked: argparse.Namespace, directory: Path
) -> None:
  """Gives each cell its result, and writes the report after each."""
  interrupted = threading.Event()

  def evaluate(cell: Cell) -> Cell:
    if interrupted.is_set():
      raise limited.Interrupted
    path, start = directory / cell.log_file, time.monotonic()
    with open(path, "wb", buffering=0) as log:
      log_bytes = int(asked.log_limit * 2**20)
      shell = limited.Shell(log, asked.time_limit, log_bytes, interrupted)
      cell = cells.evaluate(cell, work, shell)
    cell.seconds = round(time.monotonic() - start, 1)
    cell.log = "" if cell.status == cells.OK else writing.tail(path)
    return cell

  report.write(work, matrix, directory)
  with futures.ThreadPoolExecutor(asked.jobs) as pool:
    try:
      places = {
        pool.submit(evaluate, cell): place
        for place, cell in enumerate(matrix)
        if not cell.status
      }
      print(f"Evaluating {work.title} in {len(places)} cells", flush=True)
      for future in futures.as_completed(places):
        cell = matrix[places[future]] = future.result()
        report.write(work, matrix, directory)
        print(f"{cell.name}: {report.describe(cell)}", flush=True)
    finally:
      interrupted.set()


def main() -> None:
  asked = options.parse(sys.argv[1:])
  if asked.compare:
    _compare(*asked.compare)
  if "BUILD_WORKSPACE_DIRECTORY" not in os.environ:
    raise UserError("Start it with `tools/bazel run //tools/evaluate`.")
  workspace = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
  with tempfile.TemporaryDirectory() as scratch:
    work = job.prepare(asked, workspace, Path(scratch))
    directory = writing.prepare(asked.report or workspace / "evaluate-report")
    matrix = cells.matrix(asked.python, asked.tensorflow)
    matrix = _resume(matrix, work, directory)
    try:
      _run(matrix, work, asked, directory)
    except KeyboardInterrupt:
      command.say("The same command will go on from here.")
      raise
  print(f"{report.summary(matrix)}. See {directory / 'index.html'}")
  statuses = {cell.status for cell in matrix}
  if statuses == {cells.SKIP}:
    raise UserError("No cell could run the tests. The lines above say why.")
  sys.exit(1 if statuses & {cells.FAIL, cells.KILL} else 0)


if __name__ == "__main__":
  command.run("evaluate", main)
