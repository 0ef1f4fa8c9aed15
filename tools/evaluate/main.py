"""Tests a package in clean environments. See `--help`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import sys
import tempfile
import threading
import time
from concurrent import futures
from pathlib import Path
from typing import NoReturn, Sequence

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.reporting import writing
from tools.evaluate import cells, options, report, trial
from tools.evaluate.cells import Cell
from tools.evaluate.job import Job, prepare_job
from tools.evaluate.shell import Interrupted, Shell


def _compare(old_path: Path, new_path: Path) -> NoReturn:
  """Prints what changed between two reports. New failures give status 1."""
  old, new = report.read(old_path), report.read(new_path)
  print(*report.changes(old.cells, new.cells), sep="\n")
  failures = report.new_failures(old.cells, new.cells)
  print(f"New failures: {len(failures)}")
  if new.problem or not all(cell.status for cell in new.cells):
    raise UserError(
      f"{new_path} lacks results, so it may hide failures. Run it again."
    )
  sys.exit(1 if failures else 0)


def _open_report(named: Path | None) -> tuple[Path, report.Report]:
  """Returns the report's directory, and what can be resumed from it."""
  directory = writing.prepare(named or _workspace() / "evaluate-report")
  if (directory / writing.JSON).exists():
    earlier = report.read(directory)
    if earlier.can_resume:
      return directory, earlier
  return directory, report.Report()


def _workspace() -> Path:
  if "BUILD_WORKSPACE_DIRECTORY" not in os.environ:
    raise UserError("Start it with `tools/bazel run //tools/evaluate`.")
  return Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])


def _parse(argv: Sequence[str]) -> argparse.Namespace:
  """Returns the options.

  Bad usage is written into the report, so that the last run's cannot be taken
  for this one's.
  """
  try:
    return options.parse(argv)
  except command.UsageError as error:
    if "--compare" not in argv:
      with contextlib.suppress(UserError):
        directory, draft = _open_report(writing.named_directory(argv))
        draft.write(directory, error.message)
    raise


def _begin(draft: report.Report, job: Job, matrix: list[Cell]) -> None:
  """Puts the job in the report, keeping its results if it was cut short."""
  done = {cell.name: cell for cell in draft.cells if cell.status}
  if done and draft.fingerprint != job.fingerprint:
    print("Starting again: the package, its tests or the options have changed.")
    done = {}
  elif done:
    print("Resuming from the last report.")
  draft.package, draft.test = job.title, job.test
  draft.fingerprint = job.fingerprint
  draft.cells = [done.get(cell.name, cell) for cell in matrix]


def _run(
  draft: report.Report,
  job: Job,
  arguments: argparse.Namespace,
  directory: Path,
) -> None:
  """Gives each cell its result, and writes the report after each."""
  matrix = draft.cells
  interrupted = threading.Event()

  def evaluate(cell: Cell) -> Cell:
    if interrupted.is_set():
      raise Interrupted
    path, start = directory / cell.log_file, time.monotonic()
    with open(path, "wb", buffering=0) as log:
      log_bytes = int(arguments.log_limit * 2**20)
      shell = Shell(log, arguments.time_limit, log_bytes, interrupted)
      cell = trial.evaluate(cell, job, shell)
    cell.seconds = round(time.monotonic() - start, 1)
    cell.log = "" if cell.status == cells.OK else writing.tail(path)
    return cell

  draft.write(directory, writing.UNFINISHED)
  with futures.ThreadPoolExecutor(arguments.jobs) as pool:
    try:
      indices = {
        pool.submit(evaluate, cell): index
        for index, cell in enumerate(matrix)
        if not cell.status
      }
      print(f"Evaluating {job.title} in {len(indices)} cells", flush=True)
      for future in futures.as_completed(indices):
        cell = future.result()
        matrix[indices[future]] = cell
        draft.write(directory, writing.UNFINISHED)
        print(f"{cell.name}: {report.describe(cell)}", flush=True)
    finally:
      interrupted.set()


def main() -> None:
  arguments = _parse(sys.argv[1:])
  if arguments.compare:
    _compare(*arguments.compare)
  workspace = _workspace()
  directory, draft = _open_report(arguments.report)
  write = functools.partial(draft.write, directory)
  with writing.reporting_problems(write), tempfile.TemporaryDirectory() as tmp:
    job = prepare_job(arguments, workspace, Path(tmp))
    _begin(draft, job, cells.matrix(arguments.python, arguments.tensorflow))
    try:
      _run(draft, job, arguments, directory)
    except KeyboardInterrupt:
      command.say("The same command will go on from here.")
      raise
    print(f"{report.summary(draft.cells)}. See {directory / 'index.html'}")
    statuses = {cell.status for cell in draft.cells}
    if statuses == {cells.SKIP}:
      raise UserError("No cell could run the tests. Each one's line says why.")
  write(problem="")
  sys.exit(1 if statuses & {cells.FAIL, cells.KILL} else 0)


if __name__ == "__main__":
  command.run("evaluate", main)
