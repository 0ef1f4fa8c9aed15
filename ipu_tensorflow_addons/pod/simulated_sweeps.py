"""Plays whole sweeps against an `Inquiry`, with dice in place of tests."""

from __future__ import annotations

import collections
import heapq
import random
from typing import Iterable, Mapping, NamedTuple, Sequence

from ipu_tensorflow_addons.pod import results
from ipu_tensorflow_addons.pod.health import Trial
from ipu_tensorflow_addons.pod.inquiry import Inquiry
from ipu_tensorflow_addons.sdk import hardware

# A faulty IPU fails a test at once, and so is always free to take another.
_SECONDS_TO_FAIL = 0.01


class Test(NamedTuple):
  """A test that fails this share of its runs, on sound IPUs."""

  ipus: int
  seconds: float = 1
  failure_rate: float = 0


class Sweep:
  """One sweep, from its first test to the end of its inquiry.

  Attributes:
    inquiry: What it has found.
    results: What became of each test, by its index.
  """

  def __init__(
    self,
    tests: Sequence[Test],
    pod: int,
    faults: Mapping[int, float],
    reruns: int = 0,
    seed: int = 0,
  ) -> None:
    """Runs a sweep, in which each IPU in `faults` spoils that share of runs."""
    self._tests = {str(index): test for index, test in enumerate(tests)}
    self._faults = faults
    self._dice = random.Random(seed)
    self.inquiry = Inquiry(hardware.aligned_devices(pod))
    self.results = [results.Result(n, t.ipus) for n, t in self._tests.items()]
    self._run(self._tests, reruns)
    while names := self.inquiry.next_round():
      self._run(names, reruns=0)
    for result in self.results:
      if any(attempt.passed for attempt in result.attempts):
        result.conclude_as_passed()
      else:
        result.give_up("It had no IPUs.")
      self.inquiry.review(result)

  def _run(self, names: Iterable[str], reruns: int) -> None:
    waiting = list(names)
    failures: collections.Counter[str] = collections.Counter()
    running: list[tuple[float, Trial]] = []
    now = 0.0
    while waiting or running:
      busy = {ipu for _, trial in running for ipu in trial.ipu_ids}
      for name in list(waiting):
        choices = self.inquiry.choices(name, "", self._tests[name].ipus)
        if free := hardware.without(busy, choices):
          trial = self._try(name, free[0].ipus)
          heapq.heappush(running, (now + trial.seconds, trial))
          busy.update(trial.ipu_ids)
        if free or not choices:
          waiting.remove(name)
      if running:
        now, trial = heapq.heappop(running)
        self._record(trial)
        failures[trial.test] += not trial.passed
        if not trial.passed and failures[trial.test] <= reruns:
          waiting.append(trial.test)

  def _try(self, name: str, ipus: tuple[int, ...]) -> Trial:
    test, is_extra = self._tests[name], name in self.inquiry.extra_runs
    if any(self._dice.random() < self._faults.get(ipu, 0) for ipu in ipus):
      return Trial(name, "", ipus, False, _SECONDS_TO_FAIL, is_extra)
    passed = self._dice.random() >= test.failure_rate
    return Trial(name, "", ipus, passed, test.seconds, is_extra)

  def _record(self, trial: Trial) -> None:
    self.inquiry.add(trial)
    attempt = results.Attempt(trial.passed, "", "", 0, trial.seconds)
    attempt.ipu_ids, attempt.is_extra = trial.ipu_ids, trial.is_extra
    self.results[int(trial.test)].attempts.append(attempt)
