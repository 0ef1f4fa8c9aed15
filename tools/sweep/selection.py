"""Narrows a sweep's hardware tests to those that its options ask for."""

from __future__ import annotations

import argparse

from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons.pod.history import History
from ipu_tensorflow_addons.pod.results import Result
from tools.sweep import affected, origin
from tools.sweep.bazel import Bazel
from tools.sweep.survey import Survey


def by_size(found: Survey, asked: argparse.Namespace) -> list[Result]:
  """Returns a blank result for each test of the sizes asked for.

  Raises:
    UserError: There is none.
  """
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


def by_history(
  tests: list[Result],
  asked: argparse.Namespace,
  bazel: Bazel,
  history: History,
  configuration: str,
) -> list[Result]:
  """Returns the tests that --failed or --changed-since picks, or else all.

  Args:
    tests: Those to pick from. With both options, each picks its own.
    asked: The result of `options.parse`.
    bazel: Knows what each test depends on.
    history: The earlier sweeps.
    configuration: Identifies the environment that the tests will have.
  """
  if not asked.failed and not asked.changed_since:
    return tests
  picked: set[str] = set()
  if asked.failed:
    failures = history.last_failures()
    if failures is None:
      raise UserError(
        "--failed finds no earlier sweep in this workspace's history. Leave it "
        "out."
      )
    picked.update(failures)
  if asked.changed_since:
    workspace = origin.workspace()
    paths = affected.changed_files(workspace, asked.changed_since)
    labels = [test.label for test in tests]
    picked |= affected.tests(bazel, asked.flags, workspace, labels, paths)
    picked.update(
      label
      for label, earlier in history.latest().items()
      if earlier.configuration != configuration
    )
  return [test for test in tests if test.label in picked]
