"""Works out what became of each test, from Bazel's events and its XML."""

from __future__ import annotations

import contextlib
import dataclasses
from pathlib import Path
from typing import Any, Mapping, Sequence
from urllib import parse
from xml.etree import ElementTree

from ipu_tensorflow_addons.pod import sweep_protocol
from tools.reporting import writing
from tools.sweep.bazel import Event

PASSED, FLAKY, FAILED, NOT_RUN = "passed", "flaky", "failed", "not run"

_MAX_XML_BYTES = 64 * 2**20
_MAX_NAMED_CASES = 3
_MAX_REASON_LENGTH = 300


@dataclasses.dataclass
class Attempt:
  """One process: a try at one shard or one run of a test.

  Attributes:
    passed: Whether it passed.
    reason: Why it failed.
    log: The end of its log, if it failed.
    start: When it got its IPUs, in seconds since 1970.
    end: When it gave them back.
    waited: The seconds that it waited for a group, once Bazel had started it.
    ipu_ids: Its IPUs.
    pod: Names the machine and the pod.
    pod_ipus: The IPUs there that the sweep could use.
    simulated: Whether that is a simulated pod.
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

  @property
  def seconds(self) -> float:
    return self.end - self.start


@dataclasses.dataclass
class Result:
  """What became of one test target.

  Attributes:
    label: Its label.
    ipus: How many IPUs it needs.
    status: PASSED, FLAKY, FAILED or NOT_RUN, or nothing until it is concluded.
    reason: Why it did not simply pass.
    attempts: The processes that have run for it.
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

  def conclude(self, status: str, reason: str = "") -> None:
    self.status, self.reason = status, reason

  def give_up(self, reason: str) -> None:
    """Concludes a target that Bazel did not finish."""
    failures = [a.reason for a in self.attempts if not a.passed]
    if failures:
      self.conclude(FAILED, failures[-1])
    else:
      self.conclude(NOT_RUN, reason)


def record(event: Event, results: Mapping[str, Result]) -> Result | None:
  """Adds an event to its result, and returns the result if it is complete."""
  ((kind, subject),) = event["id"].items()
  result = results.get(subject.get("label"))
  if result is None or result.status:
    return None
  outcome = event.get("testResult", {})
  build_failure = event.get("completed", {}).get("failureDetail")
  if _is_cached(outcome):
    result.conclude(NOT_RUN, "Bazel had a cached result, which is no new run.")
  elif outcome.get("status") in ("PASSED", "FAILED", "TIMEOUT"):
    result.attempts.append(_attempt(outcome))
  elif "testSummary" in event:
    _summarize(result, event["testSummary"].get("overallStatus"))
  elif kind == "targetCompleted" and build_failure is not None:
    result.conclude(FAILED, build_failure["message"])
  return result if result.status else None


def _is_cached(outcome: Event) -> bool:
  remotely = outcome.get("executionInfo", {}).get("cachedRemotely")
  return bool(remotely or outcome.get("cachedLocally"))


def _summarize(result: Result, status: str | None) -> None:
  """Concludes a result by Bazel's overall status, if that is a verdict."""
  failures = [attempt for attempt in result.attempts if not attempt.passed]
  if status == "PASSED":
    result.conclude(PASSED)
  elif status == "FLAKY":
    tally = f"{len(failures)} of {len(result.attempts)} attempts failed."
    result.conclude(FLAKY, f"{tally} {failures[0].reason}")
  elif status in ("FAILED", "TIMEOUT") and failures:
    result.conclude(FAILED, failures[-1].reason)
  elif status in ("FAILED_TO_BUILD", "REMOTE_FAILURE"):
    result.conclude(FAILED, f"Bazel could not run it: {status}.")


def _read_cases(path: Path | None) -> ElementTree.Element:
  """Returns a test's XML, or no cases if what it wrote there is of no use."""
  with contextlib.suppress(OSError, ElementTree.ParseError):
    if path and path.is_file() and path.stat().st_size <= _MAX_XML_BYTES:
      return ElementTree.parse(path).getroot()
  return ElementTree.Element("testsuites")


def _attempt(outcome: Event) -> Attempt:
  """Returns the attempt that a `testResult` event describes."""
  outputs = {
    output["name"]: Path(parse.unquote(parse.urlparse(output["uri"]).path))
    for output in outcome.get("testActionOutput", [])
  }
  cases = _read_cases(outputs.get("test.xml"))
  reservation = sweep_protocol.read_record(cases)
  if reservation is None:
    reservation = _bazels_times(outcome)
    cases.clear()  # Bazel made these up, so only the log has the cause.
  timed_out = reservation.pop("timed_out")
  if outcome["status"] == "PASSED":
    return Attempt(True, "", "", **reservation)
  log = writing.tail(outputs["test.log"]) if "test.log" in outputs else ""
  reason = "It timed out." if timed_out else _why_failed(cases, log)
  return Attempt(False, reason, log, **reservation)


def _bazels_times(outcome: Event) -> dict[str, Any]:
  """Stands in for the reservation of a test that had none, or was killed."""
  start = int(outcome.get("testAttemptStartMillisEpoch", 0)) / 1000
  return {
    "start": start,
    "end": start + int(outcome.get("testAttemptDurationMillis", 0)) / 1000,
    "timed_out": outcome["status"] == "TIMEOUT",
  }


def _why_failed(cases: ElementTree.Element, log: str) -> str:
  """Names the cases that failed, or else returns the last line of the log."""
  failed = [
    case.get("name", "")
    for case in cases.iter("testcase")
    if any(part.tag in ("error", "failure") for part in case)
  ]
  if failed:
    names = ", ".join(failed[:_MAX_NAMED_CASES])
    if len(failed) > _MAX_NAMED_CASES:
      names += f" and {len(failed) - _MAX_NAMED_CASES} more"
    return f"{names} failed."
  last_line = log.strip().rpartition("\n")[2]
  return last_line[:_MAX_REASON_LENGTH] or "It failed with no output."
