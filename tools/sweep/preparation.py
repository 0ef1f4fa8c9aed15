"""Finds a sweep's tests and its IPUs, and works out how they will be shared."""

from __future__ import annotations

import argparse
import shlex
from typing import ContextManager, Mapping, NamedTuple

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.pod import results
from ipu_tensorflow_addons.pod.results import Result
from ipu_tensorflow_addons.sdk import stack
from tools.sweep import ipus, origin, other_rules, schedule, survey, targets
from tools.sweep.bazel import Bazel


class Sweep(NamedTuple):
  """A sweep that is ready to run.

  Attributes:
    bazel: The Bazel that runs it.
    selected: A result for each test. Those that cannot run are concluded.
    available: The IPUs that it may use.
    invocations: The commands that run the other tests.
    found: What Bazel has said about them.
  """

  bazel: Bazel
  selected: list[Result]
  available: ipus.Ipus
  invocations: list[schedule.Invocation]
  found: survey.Survey

  def flags_for_other_rules(
    self, invocation: schedule.Invocation
  ) -> ContextManager[list[str]]:
    """Returns `other_rules.flags` for the tests of one command."""
    labels = self.found.of_other_rules.intersection(invocation.targets)
    return other_rules.flags(
      {label: self.found.sizes[label] for label in labels},
      invocation.devices,
      self.available,
      self.found.option("run_under"),
    )


def prepare(asked: argparse.Namespace, durations: Mapping[str, float]) -> Sweep:
  """Returns the sweep that the options ask for, and prints an outline of it.

  Args:
    asked: The result of `options.parse`.
    durations: The seconds that each test took in earlier sweeps.
  """
  bazel = Bazel(*origin.find(asked.targets))
  patterns = targets.patterns(asked.targets, origin.workspace())
  found = survey.take(bazel, patterns, asked.flags)
  targets.check_named(bazel, asked.targets, found.sizes)
  selected = _select(found, asked)
  available = ipus.find(found, asked.ipus)
  for result in selected:
    if reason := _why_not_run(result, found, available):
      result.conclude(results.NOT_RUN, reason)
  sizes = {test.label: test.ipus for test in selected if not test.status}
  if found.of_other_rules.intersection(sizes):
    other_rules.check(found.option("run_under"))
  invocations = schedule.invocations(sizes, available, found, durations)

  print(f"stack: {stack.describe()}\ndevice: {available}")
  for invocation in invocations:
    print(f"Tests: {len(invocation.targets)}, {invocation.method}.", flush=True)
  return Sweep(bazel, selected, available, invocations, found)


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


def print_dry_run(sweep: Sweep, durations: Mapping[str, float]) -> None:
  """Prints a sweep's tests, and the commands that would run them."""
  for result in sweep.selected:
    line = f"{result.ipus:3} IPUs  {result.label}"
    if result.reason:
      line += f"  not run: {result.reason}"
    elif result.label in durations:
      line += f"  took {durations[result.label]:.1f} s"
    print(line)
  for invocation in sweep.invocations:
    print("bazel test", shlex.join([*invocation.flags, *invocation.targets]))


def _select(found: survey.Survey, asked: argparse.Namespace) -> list[Result]:
  """Returns a blank result for each test of the sizes asked for."""
  if not found.sizes:
    where = " ".join(asked.targets) or "The workspace"
    raise UserError(
      f"{where} has no hardware tests that pass Bazel's filters. A test "
      "becomes one by setting `ipus`, or by the tag hw_poplar_test_N_ipus."
    )
  selected = [
    Result(label, size)
    for label, size in sorted(found.sizes.items())
    if not asked.sizes or size in asked.sizes
  ]
  if not selected:
    sizes = sorted(set(found.sizes.values()))
    raise UserError(
      f"No hardware test matches --sizes. They need {sizes} IPUs."
    )
  return selected
