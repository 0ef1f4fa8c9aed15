"""What became of each hardware test, whether Bazel or pytest ran it."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple, Sequence

PASSED, FLAKY, FAILED, NOT_RUN = "passed", "flaky", "failed", "not run"
STATUSES = (PASSED, FLAKY, FAILED, NOT_RUN)

_MAX_REASON_LENGTH = 300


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
    reason: Why it failed.
    log: The end of its log, if it failed.
    start: When it got its IPUs, in seconds since 1970.
    end: When it gave them back.
    waited: The seconds that it waited for a group, once it had been started.
    ipu_ids: Its IPUs.
    pod: Names the machine and the pod.
    pod_ipus: The IPUs there that it could have been given.
    simulated: Whether that is a simulated pod.
    cases: Those that a target's test.xml lists.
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

  @property
  def seconds(self) -> float:
    return self.end - self.start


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
  def seconds(self) -> float:
    """The seconds of all its attempts together."""
    return sum(attempt.seconds for attempt in self.attempts)

  @property
  def longest(self) -> float:
    """The seconds of its longest shard or run."""
    return max((attempt.seconds for attempt in self.attempts), default=0)

  @property
  def cases(self) -> list[Case]:
    """What became of each of its cases, over all its attempts."""
    latest: dict[str, Case] = {}
    for attempt in self.attempts:
      for case in attempt.cases:
        before = latest.get(case.name)
        if not before or before.status not in (FAILED, FLAKY):
          latest[case.name] = case
        elif case.status == PASSED and self.status == FLAKY:
          latest[case.name] = before._replace(status=FLAKY)
    return list(latest.values())

  def conclude(self, status: str, reason: str = "") -> None:
    self.status, self.reason = status, reason

  def conclude_as_passed(self) -> None:
    """Concludes a test that has passed, which is flaky if it failed first."""
    failures = [attempt for attempt in self.attempts if not attempt.passed]
    if failures:
      tally = f"{len(failures)} of {len(self.attempts)} attempts failed."
      self.conclude(FLAKY, f"{tally} {failures[0].reason}")
    else:
      self.conclude(PASSED)

  def give_up(self, reason: str) -> None:
    """Concludes a test that did not finish."""
    failures = [a.reason for a in self.attempts if not a.passed]
    if failures:
      self.conclude(FAILED, failures[-1])
    else:
      self.conclude(NOT_RUN, reason)
