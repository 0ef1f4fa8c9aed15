"""What became of each hardware test, whether Bazel or pytest ran it."""

from __future__ import annotations

import collections
import dataclasses
from typing import Collection, Iterable, NamedTuple, Sequence, TypeVar

from ipu_tensorflow_addons.pod.health import Trial

PASSED, FLAKY, FAILED, NOT_RUN = "passed", "flaky", "failed", "not run"
STATUSES = (PASSED, FLAKY, FAILED, NOT_RUN)

ALL_SKIPPED = "Every case was skipped."

_MAX_REASON_LENGTH = 300

_Run = TypeVar("_Run", "Attempt", Trial)


def shorten(reason: str) -> str:
  """Returns as much of a line as fits a table of results."""
  return reason[:_MAX_REASON_LENGTH]


class Case(NamedTuple):
  """One of the cases of a target.

  Attributes:
    name: Its class or module, if any, and its own name.
    status: One of `STATUSES`. A case that was skipped was not run.
    reason: Why it did not pass.
    seconds: How long it took.
  """

  name: str
  status: str
  reason: str
  seconds: float


@dataclasses.dataclass
class Attempt:
  """One try at a test, or at one of its shards or runs.

  Attributes:
    passed: Whether it passed.
    reason: Why it failed, or why its pass does not count.
    log: The end of its log, if it failed.
    start: When it got its IPUs, in seconds since 1970.
    end: When it gave them back.
    waited: The seconds that it waited for a group, once it had been started.
    ipu_ids: Its IPUs.
    fixture_ipu_ids: Those on which its wider fixtures were set up.
    pod: Names the machine and the pod.
    pod_ipus: The IPUs there that it could have been given.
    simulated: Whether that is a simulated pod.
    cases: Those that a target's test.xml lists.
    part: Tells a target's shards and runs apart.
    is_extra: Whether it was run only for the sake of an `inquiry`.
    has_skips: Whether any of it was skipped, or failed as expected.
    is_excused: Whether a suspect IPU `spoilt` it, so that it does not count.
  """

  passed: bool
  reason: str
  log: str
  start: float
  end: float
  waited: float = 0
  ipu_ids: Sequence[int] = ()
  pod: str = ""
  pod_ipus: Sequence[int] = ()
  simulated: bool = False
  cases: Sequence[Case] = ()
  part: str = ""
  is_extra: bool = False
  has_skips: bool = False
  is_excused: bool = False
  fixture_ipu_ids: Sequence[int] = ()

  @property
  def seconds(self) -> float:
    return self.end - self.start


def by_part(runs: Iterable[_Run]) -> list[list[_Run]]:
  """Returns a test's runs, in a list for each of its shards or repeats."""
  parts = collections.defaultdict(list)
  for run in runs:
    parts[run.part].append(run)
  return list(parts.values())


def relied_on(run: _Run, ipus: Collection[int]) -> bool:
  """Returns whether a fault in any of these IPUs could have failed a run."""
  return any(ipu in ipus for ipu in (*run.ipu_ids, *run.fixture_ipu_ids))


def spoilt(run: _Run, suspect_ipus: Collection[int]) -> bool:
  """Returns whether a suspect IPU may have failed a run, or made it skip."""
  return (run.has_skips or not run.passed) and relied_on(run, suspect_ipus)


def deciding(runs: Sequence[_Run], suspect_ipus: Collection[int]) -> list[_Run]:
  """Returns those of a part's runs on which its verdict rests.

  They are as many as the user allowed it. An extra run is among them only in
  place of one that a suspect IPU spoilt.
  """
  fair = [run for run in runs if not spoilt(run, suspect_ipus)]
  return fair[: _allowance(runs)]


def is_owed_a_run(runs: Sequence[_Run], suspect_ipus: Collection[int]) -> bool:
  """Returns whether a part has lost a chance of passing to a suspect IPU."""
  fair = deciding(runs, suspect_ipus)
  return len(fair) < _allowance(runs) and not any(run.passed for run in fair)


def _allowance(runs: Sequence[_Run]) -> int:
  return sum(not run.is_extra for run in runs)


@dataclasses.dataclass
class Result:
  """What became of one target of Bazel's, or one case of pytest's.

  Attributes:
    label: Its label or node id.
    ipus: How many IPUs it needs.
    status: PASSED, FLAKY, FAILED or NOT_RUN, or nothing until it is concluded.
    reason: Why it did not simply pass.
    attempts: Its tries.
  """

  label: str
  ipus: int
  status: str = ""
  reason: str = ""
  attempts: list[Attempt] = dataclasses.field(default_factory=list)

  @property
  def own_attempts(self) -> list[Attempt]:
    """Those on which its verdict rests, or all if none could count."""
    parts = by_part(self.attempts)
    kept = [
      attempt
      for part in parts
      for attempt in [a for a in part if not a.is_excused][: _allowance(part)]
    ]
    return sorted(kept, key=lambda attempt: attempt.end) or self.attempts

  @property
  def seconds(self) -> float:
    """The seconds of its own attempts together."""
    return sum(attempt.seconds for attempt in self.own_attempts)

  @property
  def longest(self) -> float:
    """The seconds of its longest shard or run."""
    return max((attempt.seconds for attempt in self._unexcused), default=0)

  @property
  def cases(self) -> list[Case]:
    """What became of each of its cases, over all its attempts."""
    latest: dict[str, Case] = {}
    for attempt in (a for a in self.own_attempts if not a.is_excused):
      for case in attempt.cases:
        if case.name not in latest or latest[case.name].status != FAILED:
          latest[case.name] = case
    return [
      case._replace(status=FLAKY)
      if (case.status, self.status) == (FAILED, FLAKY)
      else case
      for case in latest.values()
    ]

  @property
  def _unexcused(self) -> list[Attempt]:
    return [attempt for attempt in self.attempts if not attempt.is_excused]

  def conclude(self, status: str, reason: str = "") -> None:
    self.status, self.reason = status, reason

  def conclude_as_passed(self) -> None:
    """Concludes a test that has passed, which is flaky if it also failed."""
    attempts = self.own_attempts
    notes = {attempt.reason for attempt in attempts if attempt.passed}
    # It may have failed as a witness. Unless it then passed, that shows only
    # that it cannot be repeated.
    if all(attempt.passed for attempt in [*attempts, *self._unexcused[-1:]]):
      attempts = self._unexcused
    if "" in notes:  # Another shard has run some cases.
      notes -= {"", ALL_SKIPPED}
    failures = [attempt for attempt in attempts if not attempt.passed]
    if notes:
      self.conclude(NOT_RUN, min(notes))
    elif failures:
      tally = f"{len(failures)} of {len(attempts)} attempts failed."
      self.conclude(FLAKY, f"{tally} {failures[0].reason}")
    else:
      self.conclude(PASSED)

  def give_up(self, reason: str) -> None:
    """Concludes a test that did not finish."""
    failures = [a.reason for a in self._unexcused if not a.passed]
    if failures:
      self.conclude(FAILED, failures[-1])
    else:
      self.conclude(NOT_RUN, reason)

  def review(self, suspect_ipus: Sequence[int], why_unfit: str) -> None:
    """Concludes a test anew, in the light of an inquiry into its pod.

    Args:
      suspect_ipus: The ids of the IPUs whose failures do not count.
      why_unfit: Why it can have no sound group, if that is so.
    """
    for attempt in self.attempts:
      attempt.is_excused = spoilt(attempt, suspect_ipus)
    if not any(a.is_extra or a.is_excused for a in self.attempts):
      return
    parts = [(p, deciding(p, suspect_ipus)) for p in by_part(self.attempts)]
    for attempts, fair in parts:
      if fair and not any(attempt.passed for attempt in fair):
        reason = fair[-1].reason
        extras = [a for a in attempts if a.is_extra and not a.is_excused]
        if any(extra.passed and not extra.reason for extra in extras):
          reason += " It passed an extra run, so it may be flaky."
        self.conclude(FAILED, reason)
        return
    if all(fair for _, fair in parts):
      self.conclude_as_passed()
    else:
      reason = why_unfit or "It ran on a suspect IPU, and was not rerun."
      self.conclude(NOT_RUN, reason)
