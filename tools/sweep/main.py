"""Runs hardware tests of every size at once. See `--help`."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
import time
from pathlib import Path
from typing import Mapping, Sequence

from ipu_tensorflow_addons.sdk import stack
from tools.reporting import writing
from tools.sweep import (
  durations,
  ipus,
  options,
  report,
  results,
  schedule,
  survey,
)
from tools.sweep.bazel import Bazel, Event
from tools.sweep.progress import Progress, show
from tools.sweep.results import Result
from tools.toolbox import command
from tools.toolbox.command import UserError

# The statuses with which Bazel ends when it did all that it was asked.
_FINISHED = (0, 3)


def _select(found: survey.Survey, asked: argparse.Namespace) -> list[Result]:
  selected = [
    Result(label, size)
    for label, size in sorted(found.sizes.items())
    if not asked.sizes or size in asked.sizes
  ]
  if not selected:
    sizes = sorted(set(found.sizes.values()))
    raise UserError(
      f"No hardware test matches --sizes. They need {sizes} IPUs."
      if sizes
      else f"{' '.join(asked.targets)} has no hardware tests that pass Bazel's "
      "filters. A test becomes one by setting `ipus`."
    )
  return selected


def _show(
  selected: Sequence[Result],
  invocations: Sequence[schedule.Invocation],
  known: Mapping[str, float],
) -> None:
  for result in selected:
    took = f"took {known[result.label]:.1f} s" if result.label in known else ""
    note = f"not run: {result.reason}" if result.reason else took
    print(f"{result.ipus:3} IPUs  {result.label}  {note}".rstrip())
  for invocation in invocations:
    print("bazel test", shlex.join([*invocation.flags, *invocation.targets]))


def _run(
  bazel: Bazel,
  invocations: Sequence[schedule.Invocation],
  flags: Sequence[str],
  selected: Sequence[Result],
  progress: Progress,
) -> str:
  """Concludes every result. Returns what went wrong with Bazel, if anything."""
  by_label = {result.label: result for result in selected}

  def follow(events: Sequence[Event]) -> None:
    for event in events:
      if concluded := results.record(event, by_label):
        progress.concluded(concluded)
    progress.refresh()

  for result in selected:
    if result.status:
      progress.concluded(result)
  problem = ""
  for invocation in invocations:
    status = bazel.test([*flags, *invocation.flags], invocation.targets, follow)
    if bazel.interrupted:
      problem = "The sweep was interrupted."
      break
    if status not in _FINISHED:
      problem = f"Bazel ended with status {status}. See its messages."
  for result in selected:
    if not result.status:
      result.give_up(problem or "Bazel skipped it.")
      progress.concluded(result)
  progress.clear()
  return problem


def main() -> None:
  asked = options.parse(sys.argv[1:])
  if "BUILD_WORKSPACE_DIRECTORY" not in os.environ:
    raise UserError("Start it with `tools/bazel run //tools/sweep`.")
  workspace = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
  known = durations.load(workspace)
  bazel = Bazel(workspace)
  found = survey.take(bazel, asked.targets, asked.flags)
  selected = _select(found, asked)
  available = ipus.find(found, asked.ipus)
  for result in selected:
    if result.label in found.incompatible:
      result.conclude(results.NOT_RUN, "It is incompatible with this platform.")
    elif reason := available.why_unfit(result.ipus):
      result.conclude(results.NOT_RUN, reason)
  sizes = {r.label: r.ipus for r in selected if not r.status}
  invocations = schedule.invocations(sizes, available, found, known)

  print(f"stack: {stack.describe()}\ndevice: {available}")
  for invocation in invocations:
    print(f"Tests: {len(invocation.targets)}, {invocation.method}.", flush=True)
  if asked.dry_run:
    _show(selected, invocations, known)
    return

  directory = writing.prepare(asked.report or workspace / "sweep-report")
  flags = list(asked.flags)
  if asked.reruns:
    flags.append(f"--flaky_test_attempts={1 + asked.reruns}")
  start = time.time()
  progress = Progress(selected, available)
  problem = _run(bazel, invocations, flags, selected, progress)
  content = report.compose(
    selected,
    start,
    time.time(),
    stack=stack.describe(),
    device=str(available),
    simulated=available.simulated,
    problem=problem,
  )
  report.write(content, directory)
  passed = [result for result in selected if result.status == results.PASSED]
  durations.update(workspace, {r.label: round(r.longest, 2) for r in passed})

  where = " on a simulated pod" * content["simulated"]
  show(f"{report.summary(content)}{where}. See {directory / 'index.html'}")
  if bazel.interrupted:
    raise KeyboardInterrupt
  counts = content["counts"]
  if problem or counts[results.NOT_RUN] == len(selected):
    raise UserError(problem or "No test ran. The lines above say why.")
  sys.exit(1 if counts[results.FAILED] else 0)


if __name__ == "__main__":
  command.run("sweep", main)
