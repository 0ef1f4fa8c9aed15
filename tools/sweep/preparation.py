"""Finds a sweep's tests and its IPUs, and works out how they will be shared."""

from __future__ import annotations

import argparse
import shlex
from typing import ContextManager, NamedTuple, Sequence

from ipu_tensorflow_addons.pod import results
from ipu_tensorflow_addons.pod.history import History
from ipu_tensorflow_addons.pod.results import Result
from ipu_tensorflow_addons.sdk import stack
from tools.sweep import (
  ipus,
  origin,
  other_rules,
  schedule,
  selection,
  survey,
  targets,
)
from tools.sweep.bazel import Bazel


class Sweep(NamedTuple):
  """A sweep that is ready to run.

  Attributes:
    bazel: The Bazel that runs it.
    selected: A result for each test. Those that cannot run are concluded.
    available: The IPUs that it may use.
    targets: The labels of the others.
    flags: Those that the sweep adds to the user's, to run them.
    found: What Bazel has said about them.
    history: The earlier sweeps on such IPUs.
  """

  bazel: Bazel
  selected: list[Result]
  available: ipus.Ipus
  targets: list[str]
  flags: list[str]
  found: survey.Survey
  history: History

  def flags_for_other_rules(
    self, tests: Sequence[str]
  ) -> ContextManager[list[str]]:
    """Returns `other_rules.flags` for the tests of one command."""
    labels = self.found.of_other_rules.intersection(tests)
    return other_rules.flags(
      {label: self.found.sizes[label] for label in labels},
      self.available,
      self.found.option("run_under"),
    )


def prepare(asked: argparse.Namespace) -> Sweep:
  """Returns the sweep that `options.parse` asks for, and prints an outline."""
  bazel = Bazel(*origin.find(asked.targets))
  patterns = targets.patterns(asked.targets, origin.workspace())
  found = survey.take(bazel, patterns, asked.flags)
  targets.check_named(bazel, asked.targets, found.sizes)
  selected = selection.by_size(found, asked)
  available = ipus.find(found, asked.ipus, asked.exclude_ipus)
  history = History(origin.workspace(), "Bazel", bool(available.simulated))
  selected = selection.by_history(
    selected, asked, bazel, history, found.configuration()
  )
  for result in selected:
    if reason := _why_not_run(result, found, available):
      result.conclude(results.NOT_RUN, reason)
  labels = [test.label for test in selected if not test.status]
  if found.of_other_rules.intersection(labels):
    other_rules.check(found.option("run_under"))
  flags = schedule.flags(len(labels), available, found)

  print(f"stack: {stack.describe()}\ndevice: {available}")
  if labels:
    print(
      f"Tests: {len(labels)}, {_order(labels, available, history)}.", flush=True
    )
  return Sweep(bazel, selected, available, labels, flags, found, history)


def _order(
  labels: Sequence[str], available: ipus.Ipus, history: History
) -> str:
  """Tells the user how the tests will take their turns."""
  if available.remote:
    return "as the service routes them"
  if history.durations().keys().isdisjoint(labels):
    return "as IPUs come free"
  return "scheduled from their durations"


def _why_not_run(
  test: Result, found: survey.Survey, available: ipus.Ipus
) -> str:
  """Returns why a test cannot run, or nothing if it can."""
  if test.label in found.incompatible:
    return "It is incompatible with this platform."
  if not test.ipus:
    return "No tag says how many IPUs it needs. Add hw_poplar_test_N_ipus."
  if available.remote and test.label in found.of_other_rules:
    return "Only an ipu_py_test can reserve IPUs on a remote worker."
  return available.why_unfit(test.ipus)


def print_dry_run(sweep: Sweep) -> None:
  """Prints a sweep's tests, and the command that would run them."""
  durations = sweep.history.durations()
  for result in sweep.selected:
    line = f"{result.ipus:3} IPUs  {result.label}"
    if result.reason:
      line += f"  not run: {result.reason}"
    elif result.label in durations:
      line += f"  took {durations[result.label]:.1f} s"
    print(line)
  if sweep.targets:
    print("bazel test", shlex.join([*sweep.flags, *sweep.targets]))
