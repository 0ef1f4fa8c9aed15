"""Runs hardware tests of every size at once. See `--help`.

`preparation` asks Bazel for the tests and finds the IPUs, and `schedule` makes
the flags for `bazel test`, which `running` starts. Meanwhile `events` turns
Bazel's events into results, and `progress` and `pod.report` pass those on.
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
from ipu_tensorflow_addons.pod import provenance, report, results
from ipu_tensorflow_addons.pod.results import Result
from ipu_tensorflow_addons.reporting import writing
from ipu_tensorflow_addons.sdk import stack
from tools.sweep import options, origin, preparation, running
from tools.sweep.progress import show


def main() -> None:
  asked = _parse(sys.argv[1:])
  workspace = origin.workspace()
  if asked.dry_run:
    preparation.print_dry_run(preparation.prepare(asked))
    return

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
    problem = running.Run(sweep, asked, draft).complete()
  problem = problem or _why_incomplete(
    sweep.selected, asked.allow_not_run, bool(draft.suspects)
  )
  content = draft.write(problem)

  where = " on a simulated pod" if content["simulated"] else ""
  if not sweep.selected:
    show("--changed-since or --failed has left no test to run.")
  elif line := report.describe_changes(content):
    show(line)
  for suspect in draft.suspects:
    show(suspect.describe())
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


def _why_incomplete(
  selected: Sequence[Result], allow_not_run: bool, has_suspects: bool
) -> str:
  """Returns why the tests that were not run fail the sweep, if they do."""
  missed = sum(result.status == results.NOT_RUN for result in selected)
  if selected and missed == len(selected):
    return "No test ran. Each one's result says why."
  if missed and not allow_not_run:
    advice = (
      "Have the suspect IPUs seen to"
      if has_suspects
      else "Leave them out with --sizes or -//TARGET"
    )
    return (
      f"{missed} of the {len(selected)} selected tests did not run. {advice}, "
      "or pass --allow-not-run."
    )
  return ""


if __name__ == "__main__":
  command.run("sweep", main)
