"""Weighs the evidence that a device is faulty, and not the tests that it ran.

A *strike* against a device is a failure on it, or on a group around it, of a
test that then passes on other IPUs. So a test that passes nowhere gives none,
and nor does one that passes only the first time.

A device's *odds* say how much likelier its passes and strikes are if it is
faulty than if it fails as often as the rest of the pod. So the flakier the
tests are everywhere, the less a strike weighs.
"""

from __future__ import annotations

import collections
import dataclasses
import math
import statistics
from typing import Iterable, NamedTuple, Sequence

from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device

# The shares of its runs that a faulty device may spoil, each taken as likely.
_FAULT_RATES = (0.2, 0.5, 0.9)
# The odds that a sound device breaks just before any one run.
_BREAKING_ODDS = 0.002
_MAX_ODDS = 1e12
# The rest of the pod starts with these, which make a failure rate of 5%.
_PRIOR_FAILURES, _PRIOR_RUNS = 0.5, 10
_MIN_FAILURE_RATE = 0.03
_RUNS_OF_A_DEAD_IPU = 4
_FEW_BROKEN_TESTS = 2


class Trial(NamedTuple):
  """One run of a test on a group of IPUs.

  Its fields are those of a `results.Attempt`. One that `is_evidence` did more
  than skip, and so shows whether its IPUs work. One of Bazel's also names its
  `failed_cases`, and the `skipped_cases`, which include expected failures.
  """

  test: str
  part: str
  ipu_ids: tuple[int, ...]
  passed: bool
  seconds: float = 0
  is_extra: bool = False
  fixture_ipu_ids: Sequence[int] = ()
  has_skips: bool = False
  is_evidence: bool = True
  failed_cases: Sequence[str] = ()
  skipped_cases: Sequence[str] = ()

  @property
  def blamable_ipu_ids(self) -> tuple[int, ...]:
    """The IPUs in which a fault could have failed it."""
    return (*self.ipu_ids, *self.fixture_ipu_ids)

  def dodges(self, other: Trial) -> bool:
    """Returns whether it passed, but skipped all that failed in another run."""
    if not (self.passed and other.failed_cases and other.part == self.part):
      return False
    return set(other.failed_cases) <= set(self.skipped_cases)


@dataclasses.dataclass
class Evidence:
  """What a sweep's trials say of one device.

  A failure is *open* until its test is tried on other IPUs.

  Attributes:
    device: The IPU, or the group.
    passes: How many trials passed on it.
    strikes: The trials that failed on it, of tests that passed elsewhere.
    open_failures: Those that could still become strikes.
    odds: That it is faulty, by its passes and strikes.
    worst_odds: The same, if each open failure were to become a strike.
    has_failed_last: Whether it has passed nothing since a strike or an open
      failure in which it had no other IPU beside it.
  """

  device: Device
  passes: int
  strikes: list[Trial]
  open_failures: list[Trial]
  odds: float
  worst_odds: float
  has_failed_last: bool

  @property
  def tests(self) -> list[str]:
    """The tests that its strikes are from."""
    return sorted({trial.test for trial in self.strikes})

  def own(self, trials: Iterable[Trial]) -> list[Trial]:
    """Returns those of `trials` that had this device and no other IPU."""
    return [trial for trial in trials if trial.ipu_ids == self.device.ipus]

  def describe(self) -> str:
    """Returns a sentence that names the device as suspect, and says why."""
    name = hardware.name_ipus(self.device.ipus)
    subject = f"One or more of {name}" if len(self.device.ipus) > 1 else name
    return (
      f"{subject} is suspect: it failed {len(self.strikes)} of "
      f"{len(self.strikes) + self.passes} runs, in {len(self.tests)} tests "
      "that pass on other IPUs."
    )


def weigh(trials: Sequence[Trial], devices: Iterable[Device]) -> list[Evidence]:
  """Returns the evidence on each of `devices`, given trials in their order."""
  runs = collections.defaultdict(list)
  for trial in trials:
    runs[trial.test, trial.part].append(trial)
  broken = {key for key in runs if _fails_everywhere(runs[key])}
  unbroken = [t for t in trials if (t.test, t.part) not in broken]
  dead = _dead_ipus(unbroken)
  telling = [trial for trial in unbroken if dead.isdisjoint(trial.ipu_ids)]
  # If a change has broken many tests, few failures are worth another try.
  are_few = len(broken) <= _FEW_BROKEN_TESTS and any(t.passed for t in telling)
  background = telling if are_few else trials

  def evidence_on(device: Device) -> Evidence:
    ipus = set(device.ipus)
    strikes, open_failures, record, worst_record = [], [], [], []
    has_failed_last = False
    for trial in (t for t in trials if _tells_of(t, ipus)):
      is_own = trial.ipu_ids == device.ipus
      if not trial.passed:
        before, after = _elsewhere(trial, runs[trial.test, trial.part], ipus)
        if not after and all(before[-1:]):
          open_failures.append(trial)
          worst_record.append(False)
          has_failed_last |= is_own
        if not any(after):
          continue
        strikes.append(trial)
      record.append(trial.passed)
      worst_record.append(trial.passed)
      has_failed_last = not trial.passed and (is_own or has_failed_last)
    return Evidence(
      device,
      record.count(True),
      strikes,
      open_failures,
      _odds(record, _failure_rate(telling, ipus)),
      _odds(worst_record, _failure_rate(background, ipus)),
      has_failed_last,
    )

  return [evidence_on(device) for device in devices]


def _tells_of(trial: Trial, ipus: set[int]) -> bool:
  """Returns whether it passed on these IPUs, or they could have failed it."""
  return ipus.issubset(
    trial.ipu_ids if trial.passed else trial.blamable_ipu_ids
  )


def _elsewhere(
  trial: Trial, runs: Sequence[Trial], ipus: set[int]
) -> tuple[list[bool], list[bool]]:
  """Returns the outcomes of the runs without `ipus`, before and after one."""
  index = next(i for i, run in enumerate(runs) if run is trial)
  before, after = (
    [run.passed for run in side if ipus.isdisjoint(run.blamable_ipu_ids)]
    for side in (runs[:index], runs[index:])
  )
  return before, after


def _fails_everywhere(runs: Sequence[Trial]) -> bool:
  groups = {run.ipu_ids for run in runs}
  return len(groups) > 1 and not any(run.passed for run in runs)


def _dead_ipus(trials: Sequence[Trial]) -> set[int]:
  """Returns the IPUs that only fail, which would hide a second faulty one."""
  alive = {ipu for trial in trials if trial.passed for ipu in trial.ipu_ids}
  runs = collections.Counter(ipu for trial in trials for ipu in trial.ipu_ids)
  return {ipu for ipu in runs if runs[ipu] >= _RUNS_OF_A_DEAD_IPU} - alive


def _failure_rate(trials: Sequence[Trial], ipus: set[int]) -> float:
  """Estimates how often a run without `ipus` fails, on the high side."""
  outcomes = [t.passed for t in trials if ipus.isdisjoint(t.ipu_ids)]
  failures = outcomes.count(False)
  likely_most = failures + 1.5 * math.sqrt(failures) + _PRIOR_FAILURES
  rate = likely_most / (len(outcomes) + _PRIOR_RUNS)
  return min(max(rate, _MIN_FAILURE_RATE), 1)


def _odds(outcomes: Sequence[bool], sound_rate: float) -> float:
  """Returns the likelihood ratio of a fault, which may have begun at any run.

  Args:
    outcomes: Whether each run on the device passed, in their order.
    sound_rate: How often a run fails on a sound device.
  """
  ratios = []
  for fault_rate in _FAULT_RATES:
    if_passed = 1 - fault_rate
    if_failed = (1 - if_passed * (1 - sound_rate)) / sound_rate
    ratio = 1.0
    for has_passed in outcomes:
      factor = if_passed if has_passed else if_failed
      ratio = min((ratio + _BREAKING_ODDS) * factor, _MAX_ODDS)
    ratios.append(ratio)
  return statistics.fmean(ratios)
