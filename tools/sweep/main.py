"""Runs hardware tests of every size at once. See `--help`.

`preparation` asks Bazel for the tests and finds the IPUs, and `schedule` turns
those into `bazel test` commands. While they run, `events` turns Bazel's events
into results, and `progress` and `pod.report` pass those on.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Sequence

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.pod import locks, provenance, report, results
from ipu_tensorflow_addons.pod.results import Result
from ipu_tensorflow_addons.reporting import writing
from ipu_tensorflow_addons.sdk import stack
from tools.sweep import events, options, origin, preparation
from tools.sweep.bazel import Event
from tools.sweep.progress import Progress, show

# Bazel did all that it was asked: every test passed (0), or some failed (3).
_FINISHED_STATUSES = (0, 3)


def main() -> None:
  asked = _parse(sys.argv[1:])
  workspace = origin.workspace()
  if asked.dry_run:
    preparation.print_dry_run(preparation.prepare(asked))
    return

  flags = list(asked.flags)
  if asked.reruns:
    flags.append(f"--flaky_test_attempts={1 + asked.reruns}")
  draft = report.Draft(_report_directory(asked.report), stack.describe())
  with writing.reporting_problems(draft.write):
    draft.provenance = provenance.of(workspace, ["sweep", *sys.argv[1:]])
    since = asked.compare_with and provenance.resolve(
      workspace, asked.compare_with
    )
    sweep = preparation.prepare(asked)
    sweep.history.begin(draft.provenance, sweep.found.configuration())
    draft.remember_in(sweep.history, since or "")
    is_simulated = bool(sweep.available.simulated)
    draft.begin(sweep.selected, str(sweep.available), is_simulated)
    problem = _run(sweep, flags, draft)
  problem = problem or _why_incomplete(sweep.selected, asked.allow_not_run)
  content = draft.write(problem)

  where = " on a simulated pod" if content["simulated"] else ""
  if not sweep.selected:
    show("--changed-since or --failed has left no test to run.")
  elif line := report.describe_changes(content):
    show(line)
  show(f"{report.summary(content)}{where}. See {draft.page}")
  if sweep.bazel.interrupted:
    raise KeyboardInterrupt
  if problem:
    raise UserError(problem)
  sys.exit(1 if content["counts"][results.FAILED] else 0)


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


def _report_directory(named: Path | None) -> Path:
  """Returns a writable directory for the report: `named`, or a default."""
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


def _run(
  sweep: preparation.Sweep, flags: Sequence[str], draft: report.Draft
) -> str:
  """Runs the tests, and concludes every result.

  Returns:
    What went wrong with Bazel itself, or nothing.
  """
  if pod := sweep.available.lock_directory:
    locks.reserved([], pod)  # This makes the folder, which a sandbox needs.
  progress = Progress(sweep.selected, sweep.available)
  by_label = {result.label: result for result in sweep.selected}

  def follow(news: Sequence[Event]) -> None:
    for event in news:
      if concluded := events.record(event, by_label):
        progress.show_result(concluded)
    progress.refresh()
    draft.refresh()

  for result in sweep.selected:
    if result.status:
      progress.show_result(result)
  problem = ""
  for invocation in sweep.invocations:
    with sweep.flags_for_other_rules(invocation) as more_flags:
      all_flags = [*flags, *invocation.flags, *more_flags]
      status = sweep.bazel.test(all_flags, invocation.targets, follow)
    if sweep.bazel.interrupted:
      problem = writing.INTERRUPTED
      break
    if status not in _FINISHED_STATUSES:
      problem = f"Bazel ended with status {status}. See its messages."
  for result in sweep.selected:
    if not result.status:
      result.give_up(problem or "Bazel skipped it.")
      progress.show_result(result)
  progress.clear()
  return problem


def _why_incomplete(selected: Sequence[Result], allow_not_run: bool) -> str:
  """Returns why the tests that were not run fail the sweep, if they do."""
  missed = sum(result.status == results.NOT_RUN for result in selected)
  if selected and missed == len(selected):
    return "No test ran. Each one's result says why."
  if missed and not allow_not_run:
    return (
      f"{missed} of the {len(selected)} selected tests did not run. Leave them "
      "out with --sizes or -//TARGET, or pass --allow-not-run."
    )
  return ""


if __name__ == "__main__":
  command.run("sweep", main)
