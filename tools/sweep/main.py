"""Runs hardware tests of every size at once. See `--help`."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.sdk import stack
from tools.reporting import writing
from tools.sweep import (
  durations,
  ipus,
  options,
  origin,
  report,
  results,
  schedule,
  survey,
  targets,
)
from tools.sweep.bazel import Bazel, Event
from tools.sweep.progress import Progress, show
from tools.sweep.results import Result

# The statuses with which Bazel ends when it did all that it was asked.
_FINISHED = (0, 3)


class _Sweep(NamedTuple):
  """A sweep that is ready to run."""

  bazel: Bazel
  selected: list[Result]
  available: ipus.Ipus
  invocations: list[schedule.Invocation]


def _select(found: survey.Survey, asked: argparse.Namespace) -> list[Result]:
  selected = [
    Result(label, size)
    for label, size in sorted(found.sizes.items())
    if not asked.sizes or size in asked.sizes
  ]
  if not selected:
    sizes = sorted(set(found.sizes.values()))
    where = " ".join(asked.targets) or "The workspace"
    raise UserError(
      f"No hardware test matches --sizes. They need {sizes} IPUs."
      if sizes
      else f"{where} has no hardware tests that pass Bazel's "
      "filters. A test becomes one by setting `ipus`."
    )
  return selected


def _show(sweep: _Sweep, known: Mapping[str, float]) -> None:
  for result in sweep.selected:
    took = f"took {known[result.label]:.1f} s" if result.label in known else ""
    note = f"not run: {result.reason}" if result.reason else took
    print(f"{result.ipus:3} IPUs  {result.label}  {note}".rstrip())
  for invocation in sweep.invocations:
    print("bazel test", shlex.join([*invocation.flags, *invocation.targets]))


def _run(
  bazel: Bazel,
  invocations: Sequence[schedule.Invocation],
  flags: Sequence[str],
  draft: report.Draft,
  progress: Progress,
) -> str:
  """Concludes every result. Returns what went wrong with Bazel, if anything."""
  by_label = {result.label: result for result in draft.results}

  def follow(events: Sequence[Event]) -> None:
    for event in events:
      if concluded := results.record(event, by_label):
        progress.concluded(concluded)
    progress.refresh()
    draft.keep_up()

  for result in draft.results:
    if result.status:
      progress.concluded(result)
  problem = ""
  for invocation in invocations:
    status = bazel.test([*flags, *invocation.flags], invocation.targets, follow)
    if bazel.interrupted:
      problem = writing.INTERRUPTED
      break
    if status not in _FINISHED:
      problem = f"Bazel ended with status {status}. See its messages."
  for result in draft.results:
    if not result.status:
      result.give_up(problem or "Bazel skipped it.")
      progress.concluded(result)
  progress.clear()
  return problem


def _prepare(asked: argparse.Namespace, known: Mapping[str, float]) -> _Sweep:
  """Finds the tests and the IPUs, and says how they will be shared."""
  bazel = Bazel(*origin.find(asked.targets))
  patterns = targets.patterns(asked.targets, origin.workspace())
  found = survey.take(bazel, patterns, asked.flags)
  targets.check_named(bazel, asked.targets, found.sizes)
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
  return _Sweep(bazel, selected, available, invocations)


def _shortfall(selected: Sequence[Result], allowed: bool) -> str:
  """Returns why the tests that were not run fail the sweep, if they do."""
  missed = sum(result.status == results.NOT_RUN for result in selected)
  if missed == len(selected):
    return "No test ran. Each one's result says why."
  if missed and not allowed:
    return (
      f"{missed} of the {len(selected)} selected tests did not run. Leave them "
      "out with --sizes or -//TARGET, or pass --allow-not-run."
    )
  return ""


def _report_directory(named: Path | None) -> Path:
  if named:
    return writing.prepare(named)
  usual = origin.workspace() / options.REPORT
  try:
    return writing.prepare(usual)
  except UserError:  # The workspace is read-only.
    state = origin.state_directory() or Path(tempfile.mkdtemp())
    command.say(
      f"sweep: {usual} cannot be written, so any report there is an old one. "
      f"This one goes in {state / options.REPORT}"
    )
    return writing.prepare(state / options.REPORT)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
  """Returns the options. Bad usage too replaces the last sweep's report."""
  try:
    return options.parse(arguments)
  except command.UsageError as error:
    if "--dry-run" not in arguments:
      with contextlib.suppress(UserError):
        directory = _report_directory(writing.named_directory(arguments))
        report.Draft(directory, stack.describe()).write(error.message)
    raise


def main() -> None:
  asked = _parse(sys.argv[1:])
  workspace = origin.workspace()
  if asked.dry_run:
    known = durations.load(workspace)
    _show(_prepare(asked, known), known)
    return

  flags = list(asked.flags)
  if asked.reruns:
    flags.append(f"--flaky_test_attempts={1 + asked.reruns}")
  draft = report.Draft(_report_directory(asked.report), stack.describe())
  with writing.reporting_problems(draft.write):
    sweep = _prepare(asked, durations.load(workspace))
    selected, available = sweep.selected, sweep.available
    draft.begin(selected, str(available), available.simulated)
    progress = Progress(selected, available)
    problem = _run(sweep.bazel, sweep.invocations, flags, draft, progress)
  problem = problem or _shortfall(selected, asked.allow_not_run)
  content = draft.write(problem)
  passed = [result for result in selected if result.status == results.PASSED]
  durations.update(workspace, {r.label: round(r.longest, 2) for r in passed})

  where = " on a simulated pod" if content["simulated"] else ""
  page = draft.directory / "index.html"
  show(f"{report.summary(content)}{where}. See {page}")
  if sweep.bazel.interrupted:
    raise KeyboardInterrupt
  if problem:
    raise UserError(problem)
  sys.exit(1 if content["counts"][results.FAILED] else 0)


if __name__ == "__main__":
  command.run("sweep", main)
