"""Finds a pod's faulty IPUs during one sweep, and keeps tests off them.

While tests run, an `Inquiry` says which devices each may have. Afterwards it
asks for *extra* runs, in rounds, until nothing is left in doubt:

  - A failure on a device in doubt is tried on other IPUs.
  - Tests that have passed elsewhere are run on that device, as witnesses. The
    narrowest go first, which finds the IPU at fault within a group. One that
    fails is tried elsewhere again.
  - A test that failed or skipped on a suspect IPU gets that attempt back.
"""

from __future__ import annotations

import collections
from typing import Iterable, Iterator, Sequence

from ipu_tensorflow_addons.pod import health, results
from ipu_tensorflow_addons.pod.health import Evidence, Trial
from ipu_tensorflow_addons.sdk import hardware
from ipu_tensorflow_addons.sdk.hardware import Device

# A device is suspect at these odds, with strikes from this many tests, and with
# this many strikes in which it had no other IPU beside it.
_SUSPECT_ODDS = 2000
_MIN_TESTS = _MIN_OWN_STRIKES = 2
# Tests keep off a device, if they can, while its worst odds are this high.
_RESTING_ODDS = 50
# At these worst odds, its failures are tried on other IPUs.
_TROUBLED_ODDS = 1.2
# It gets witnesses until its odds fall below the first of these, or the second
# if it has only failed within wider groups.
_CLEARED_ODDS, _CLEARED_SHARED_ODDS = 0.4, 2

# These bound the extra runs, whatever the tests do.
_MAX_WITNESSES = 20  # For each device.
_MAX_RERUNS = 12  # For each test.
# A long sweep weighs its evidence again once that has grown by this share.
_GROWTH = 0.02


class Inquiry:
  """Keeps the trials of one sweep on one pod, and draws conclusions from them.

  Attributes:
    suspects: The evidence on each suspect device, as it stood when that was
      found. It is one IPU, unless no narrower test could find the fault.
    extra_runs: The tests of the current round, each with the device on which
      it is a witness, or None.
  """

  def __init__(self, devices: Sequence[Device]) -> None:
    self.suspects: list[Evidence] = []
    self.extra_runs: dict[str, Device | None] = {}
    self._sound = list(devices)
    self._runs: dict[str, list[Trial]] = collections.defaultdict(list)
    # These have only the runs that are evidence.
    self._trials: list[Trial] = []
    self._by_test: dict[str, list[Trial]] = collections.defaultdict(list)
    self._failures: collections.Counter[tuple[int, ...]] = collections.Counter()
    self._resting: list[Device] = []
    self._next_review = 0.0
    self._witnesses: collections.Counter[Device] = collections.Counter()
    self._reruns: collections.Counter[str] = collections.Counter()

  @property
  def suspect_ipus(self) -> list[int]:
    """The ids of the IPUs in `suspects`."""
    return sorted(ipu for found in self.suspects for ipu in found.device.ipus)

  @property
  def failing_tests(self) -> list[str]:
    """The tests that have failed, and have never passed."""
    tests = self._by_test.items()
    return [test for test, runs in tests if not any(r.passed for r in runs)]

  def add(self, trial: Trial) -> None:
    """Takes note of a run that has ended."""
    self._runs[trial.test].append(trial)
    if not trial.is_evidence:
      return
    self._trials.append(trial)
    self._by_test[trial.test].append(trial)
    self._discount_dodges(trial)
    if not trial.passed:
      self._failures[trial.ipu_ids] += 1
    if self._failures and len(self._trials) >= self._next_review:
      self._review()

  def choices(self, test: str, part: str, size: int) -> list[Device]:
    """Returns the devices for a test's next run, the most promising first."""
    fitting = [device for device in self._sound if len(device.ipus) == size]
    if (wanted := self.extra_runs.get(test)) in fitting:
      return [wanted]
    # Tests that run one at a time might otherwise meet only the faulty ones.
    fitting.sort(key=lambda device: self._failures[device.ipus])
    failed_on = [
      trial.ipu_ids
      for trial in self._by_test.get(test, ())
      if trial.part == part and not trial.passed
    ]
    if not failed_on and not self._resting:
      return fitting
    drawbacks = {
      device: (
        failed_on.count(device.ipus),
        bool(hardware.within(device.ipus, self._resting)),
      )
      for device in fitting
    }
    least = min(drawbacks.values(), default=None)
    return [device for device in fitting if drawbacks[device] == least]

  def why_unfit(self, size: int) -> str:
    """Returns why no test of this size can run any more, or nothing."""
    if hardware.has_group(size, self._sound):
      return ""
    return (
      f"It needs a group of {size}, and there is no sound one without the "
      f"suspect {hardware.name_ipus(self.suspect_ipus)}."
    )

  def usual_seconds(self, test: str) -> float:
    """Returns the time of a test's longest pass, or 0 if it has none."""
    trials = self._by_test.get(test, ())
    return max((trial.seconds for trial in trials if trial.passed), default=0)

  def next_round(self) -> list[str]:
    """Returns the tests to run once more each, or none if all is settled."""
    self.extra_runs = {}
    if not self._failures:
      return []
    self._review(is_between_rounds=True)
    found = self._weigh(self._sound)
    troubled = [e for e in found if e.worst_odds >= _TROUBLED_ODDS]
    self._resting = [
      e.device for e in troubled if e.own(e.strikes + e.open_failures)
    ]
    for test in self._tests_to_rerun(found):
      if test not in self.extra_runs and self._reruns[test] < _MAX_RERUNS:
        self._reruns[test] += 1
        self.extra_runs[test] = None
    # A rerun may show that a test is broken, and then no witness is needed.
    if not self.extra_runs:
      self._call_witnesses(filter(_is_in_doubt, found))
    return list(self.extra_runs)

  def review(self, result: results.Result) -> None:
    """Concludes a test anew, if it met a suspect IPU or had extra runs."""
    result.review(self.suspect_ipus, self.why_unfit(result.ipus))

  def _discount_dodges(self, new: Trial) -> None:
    """Takes out of the evidence each pass that now `dodges` a failure."""
    runs = self._runs[new.test]
    for index, run in enumerate(runs):
      others = runs if run is new else [new]
      if run.is_evidence and any(map(run.dodges, others)):
        runs[index] = run._replace(is_evidence=False)
        self._trials.remove(run)
        self._by_test[new.test].remove(run)

  def _weigh(self, devices: Iterable[Device]) -> list[Evidence]:
    """Weighs the trials that no known suspect explains."""
    suspect = set(self.suspect_ipus)
    trials = [t for t in self._trials if not results.relied_on(t, suspect)]
    return health.weigh(trials, devices)

  def _review(self, is_between_rounds: bool = False) -> None:
    """Names the new suspects, clearest first, and rests those that may be."""
    self._next_review = len(self._trials) * (1 + _GROWTH)
    while True:
      found = self._weigh(
        device for device in self._sound if device.ipus in self._failures
      )
      suspects = [
        evidence
        for evidence in filter(_is_damning, found)
        if len(evidence.device.ipus) == 1
        or (is_between_rounds and self._is_whole_group_at_fault(evidence))
      ]
      if not suspects:
        break
      clearest = max(suspects, key=lambda evidence: evidence.odds)
      self.suspects.append(clearest)
      self._sound = hardware.without(clearest.device.ipus, self._sound)
    self._resting = [
      evidence.device
      for evidence in found
      if evidence.worst_odds >= _RESTING_ODDS
    ]

  def _is_whole_group_at_fault(self, group: Evidence) -> bool:
    """Returns whether a group mostly fails, and no witness can say where."""
    parts = hardware.within(group.device.ipus, self._sound)
    parts.remove(group.device)
    return len(group.strikes) > group.passes and not any(
      _is_in_doubt(part) and self._witnesses_for(part)
      for part in self._weigh(parts)
    )

  def _tests_to_rerun(self, found: Sequence[Evidence]) -> Iterator[str]:
    """Yields those that a suspect has spoilt, and those of open failures."""
    suspect = self.suspect_ipus
    for test, trials in self._runs.items():
      parts = results.by_part(trials)
      is_owed = any(results.is_owed_a_run(part, suspect) for part in parts)
      if is_owed and hardware.has_group(len(trials[0].ipu_ids), self._sound):
        yield test
    for evidence in found:
      is_troubled = evidence.worst_odds >= _TROUBLED_ODDS
      for trial in evidence.open_failures:
        others = hardware.without(trial.ipu_ids, self._sound)
        runs = [run for run in self._runs[trial.test] if run.part == trial.part]
        if (
          (is_troubled or trial.is_extra)
          and hardware.has_group(len(trial.ipu_ids), others)
          and runs[-1].is_evidence  # Or it would skip again.
        ):
          yield trial.test

  def _call_witnesses(self, doubts: Iterable[Evidence]) -> None:
    """Adds a witness for each device in doubt that has none within it."""
    examined: list[Device] = []
    for doubt in sorted(doubts, key=lambda e: (len(e.device.ipus), -e.odds)):
      witnesses = self._witnesses_for(doubt)
      if not witnesses or hardware.within(doubt.device.ipus, examined):
        continue
      examined.append(doubt.device)
      if free := [test for test in witnesses if test not in self.extra_runs]:
        self.extra_runs[free[0]] = doubt.device
        self._witnesses[doubt.device] += 1

  def _witnesses_for(self, doubt: Evidence) -> list[str]:
    """Returns the tests that could still try a device, the best first."""
    if self._witnesses[doubt.device] >= _MAX_WITNESSES:
      return []
    ipus = set(doubt.device.ipus)
    ranks = {}
    steady: list[str] = []
    struck: list[str] = []
    for test, trials in self._by_test.items():
      if self._would_skip(test, ipus):
        continue
      elsewhere = [t.passed for t in trials if ipus.isdisjoint(t.ipu_ids)]
      if len(trials[0].ipu_ids) == len(ipus) and any(elsewhere[-1:]):
        ranks[test] = (len(trials) - len(elsewhere), self.usual_seconds(test))
        if all(elsewhere):
          (struck if test in doubt.tests else steady).append(test)
    if len({*ranks, *doubt.tests}) < _MIN_TESTS:
      return []
    # Those that have passed there already may be blind to the fault.
    if steady and all(ranks[test][0] for test in steady):
      steady += struck
    return sorted(steady or ranks, key=ranks.__getitem__)

  def _would_skip(self, test: str, ipus: set[int]) -> bool:
    """Returns whether a test has skipped on any of these IPUs."""
    skips = (run for run in self._runs[test] if not run.is_evidence)
    return any(results.relied_on(run, ipus) for run in skips)


def _is_in_doubt(evidence: Evidence) -> bool:
  """Returns whether witnesses could either clear a device or condemn it."""
  if evidence.has_failed_last:  # Its earlier passes do not show that it works.
    return True
  if evidence.strikes:
    has_own = bool(evidence.own(evidence.strikes))
    return evidence.odds >= (_CLEARED_ODDS if has_own else _CLEARED_SHARED_ODDS)
  return bool(evidence.open_failures) and not evidence.passes


def _is_damning(evidence: Evidence) -> bool:
  return (
    evidence.odds >= _SUSPECT_ODDS
    and len(evidence.tests) >= _MIN_TESTS
    and len(evidence.own(evidence.strikes)) >= _MIN_OWN_STRIKES
    # Flaky tests may meet on a device by chance, but witnesses are not flaky.
    and any(strike.is_extra for strike in evidence.strikes)
  )
