"""Asks Bazel which hardware tests there are, and what options they get."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import os
import re
import tempfile
from typing import Sequence

from ipu_tensorflow_addons._support.command import UserError
from tools.sweep.bazel import Bazel, Event

_HARDWARE_TAG = "hw_poplar_test"
_SIZE_TAG = re.compile(r"hw_poplar_test_(\d+)_ipus")
# Bazel's filters have no patterns, so each size is named.
_TAG_FILTER = ",".join(
  [_HARDWARE_TAG, *(f"hw_poplar_test_{n}_ipus" for n in range(1, 257))]
)
_DEFAULT_TIMEOUTS = (60, 300, 900, 3600)


@dataclasses.dataclass
class Survey:
  """What Bazel knows before it runs anything.

  Attributes:
    sizes: How many IPUs each test needs, by label. It is 0 if no tag says.
    options: Those of the rc files and the command line, as (name, value).
    incompatible: The targets that Bazel skips on this platform.
    of_other_rules: The tests that do not reserve IPUs for themselves.
  """

  sizes: dict[str, int]
  options: list[tuple[str, str]]
  incompatible: set[str] = dataclasses.field(default_factory=set)
  of_other_rules: set[str] = dataclasses.field(default_factory=set)

  @classmethod
  def from_events(cls, events: Sequence[Event]) -> Survey:
    """Returns what the events of a `bazel test --nobuild` say."""
    survey = cls(sizes={}, options=[])
    for event in events:
      configured = event.get("configured", {})
      if "testSize" in configured:
        label = event["id"]["targetConfigured"]["label"]
        survey._note_test(label, configured.get("tag", []))
      target = event["id"].get("targetCompleted")
      if target and event.get("aborted", {}).get("reason") == "SKIPPED":
        survey.incompatible.add(target["label"])
      for option in event.get("optionsParsed", {}).get("cmdLine", []):
        name, _, value = option.lstrip("-").partition("=")
        survey.options.append((name, value))
    return survey

  def _note_test(self, label: str, tags: Sequence[str]) -> None:
    """Adds a test, if its tags make it a hardware test."""
    sizes = [int(tag[1]) for tag in map(_SIZE_TAG.fullmatch, tags) if tag]
    if sizes or _HARDWARE_TAG in tags:
      self.sizes[label] = max(sizes, default=0)
      if "reserves_ipus" not in tags:
        self.of_other_rules.add(label)

  def option(self, name: str) -> str:
    """Returns an option's last value, or nothing if it was not given."""
    return dict(self.options).get(name, "")

  def assignments(self, name: str) -> dict[str, str]:
    """Returns the variables of an option such as `test_env` or `define`.

    One that is named without a value takes ours, as it does in Bazel.
    """
    variables = {}
    for option, assignment in self.options:
      if option == name:
        variable, equals, value = assignment.partition("=")
        variables[variable] = value if equals else os.environ.get(variable, "")
    return variables

  def configuration(self) -> str:
    """Returns a digest of the environment, and of the tests' variables."""
    variables = {
      name: value
      for name, value in self.assignments("test_env").items()
      # These choose the IPUs, which differ from one job to the next.
      if not name.startswith(("IPUOF_", "IPU_ADDONS_POD", "TF_IPU_COUNT"))
    }
    identity = self.assignments("define").get("ipu_addons_identity")
    text = ascii([identity, sorted(variables.items())])
    return hashlib.sha256(text.encode()).hexdigest()[:16]

  def timeouts(self) -> list[int]:
    """Returns the seconds for short, moderate, long and eternal tests."""
    given = [int(n) for n in re.findall(r"-?\d+", self.option("test_timeout"))]
    # One number stands for all four, and -1 for Bazel's default.
    return [
      seconds if seconds > 0 else default
      for seconds, default in zip(
        itertools.cycle(given or [-1]), _DEFAULT_TIMEOUTS
      )
    ]


def take(bazel: Bazel, targets: Sequence[str], flags: Sequence[str]) -> Survey:
  """Has Bazel analyse the hardware tests among `targets`, and build nothing.

  Raises:
    UserError: Bazel cannot load or analyse them, or refuses a flag.
  """
  events: list[Event] = []
  only_tests = ["--build_tests_only", f"--test_tag_filters={_TAG_FILTER}"]
  # Even when all is well, this ends with an error: it has run no tests.
  with tempfile.TemporaryFile("w+", errors="replace") as log:
    bazel.test(
      [*only_tests, *flags, "--nobuild"], targets, events.extend, stderr=log
    )
    if bazel.interrupted:
      raise KeyboardInterrupt
    finished = any("finished" in event for event in events)
    if not finished or any(map(_is_error, events)):
      log.seek(0)
      raise UserError(
        f"Bazel cannot use these targets or flags:\n{log.read().rstrip()}"
      )
  return Survey.from_events(events)


def _is_error(event: Event) -> bool:
  """Returns whether an event tells of a target that Bazel could not use."""
  if "aborted" not in event:
    return False
  reason = event["aborted"].get("reason")
  is_bad_pattern = "pattern" in event["id"]
  return is_bad_pattern or reason in ("ANALYSIS_FAILURE", "LOADING_FAILURE")
