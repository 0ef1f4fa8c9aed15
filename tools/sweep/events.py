"""Works out what became of each test, from Bazel's events and its XML."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Any, Mapping, Sequence
from urllib import parse
from xml.etree import ElementTree

from ipu_tensorflow_addons.pod import results, sweep_protocol
from ipu_tensorflow_addons.pod.results import (
  FAILED,
  NOT_RUN,
  PASSED,
  Attempt,
  Case,
  Result,
)
from ipu_tensorflow_addons.reporting import writing
from ipu_tensorflow_addons.sdk import hardware
from tools.sweep.bazel import Event

_MAX_XML_BYTES = 64 * 2**20
_MAX_NAMED_CASES = 3
_STATUSES_OF_A_RUN = ("PASSED", "FAILED", "TIMEOUT")
_STATUS_OF_TAG = {"error": FAILED, "failure": FAILED, "skipped": NOT_RUN}
# The last lines of unittest and of pytest, if that is so.
_SKIPPED_ALL_IN_LOG = re.compile(
  r"^Ran (\d+) tests? in .*\s+OK \(skipped=\1\)$"
  r"|^[= ]*\d+ skipped(, \d+ (deselected|warnings?))* in ",
  re.MULTILINE,
)


def record(event: Event, by_label: Mapping[str, Result]) -> Result | None:
  """Adds an event to its result, and returns the result if it is complete."""
  ((kind, subject),) = event["id"].items()
  result = by_label.get(subject.get("label"))
  if result is None or result.status:
    return None
  outcome = event.get("testResult", {})
  build_failure = event.get("completed", {}).get("failureDetail")
  if _is_cached(outcome):
    result.conclude(NOT_RUN, "Bazel had a cached result, which is no new run.")
  elif outcome.get("status") in _STATUSES_OF_A_RUN:
    _add_run(result, event)
  elif "testSummary" in event:
    _summarize(result, event["testSummary"].get("overallStatus"))
  elif kind == "targetCompleted" and build_failure is not None:
    result.conclude(FAILED, build_failure["message"])
  return result if result.status else None


def record_extras(
  events: Sequence[Event], by_label: Mapping[str, Result]
) -> None:
  """Adds an inquiry's extra runs to their results, and concludes nothing."""
  for event in events:
    if event.get("testResult", {}).get("status") in _STATUSES_OF_A_RUN:
      result = by_label[event["id"]["testResult"]["label"]]
      _add_run(result, event, is_extra=True)


def _is_cached(outcome: Event) -> bool:
  remotely = outcome.get("executionInfo", {}).get("cachedRemotely")
  return bool(remotely or outcome.get("cachedLocally"))


def _summarize(result: Result, status: str | None) -> None:
  """Concludes a result by Bazel's overall status, if that is a verdict."""
  failures = [attempt for attempt in result.attempts if not attempt.passed]
  if status in ("PASSED", "FLAKY"):
    result.conclude_as_passed()
  elif status in ("FAILED", "TIMEOUT") and failures:
    result.conclude(FAILED, failures[-1].reason)
  elif status in ("FAILED_TO_BUILD", "REMOTE_FAILURE"):
    result.conclude(FAILED, f"Bazel could not run it: {status}.")


def _read_xml(path: Path | None) -> ElementTree.Element:
  """Returns a test's XML, or no cases if what it wrote there is of no use."""
  with contextlib.suppress(OSError, ElementTree.ParseError):
    if path and path.is_file() and path.stat().st_size <= _MAX_XML_BYTES:
      return ElementTree.parse(path).getroot()
  return ElementTree.Element("testsuites")


def _add_run(result: Result, event: Event, is_extra: bool = False) -> None:
  """Adds the attempt that a `testResult` event describes."""
  outcome, subject = event["testResult"], event["id"]["testResult"]
  outputs = {
    output["name"]: Path(parse.unquote(parse.urlparse(output["uri"]).path))
    for output in outcome.get("testActionOutput", [])
  }
  xml = _read_xml(outputs.get("test.xml"))
  reservation = sweep_protocol.read_record(xml)
  if reservation and "refusal" in reservation:
    return  # An earlier run of its round has left it no sound group.
  # With no record, Bazel has made the XML up, so only the log has the cause.
  cases = _cases(xml) if reservation else []
  reservation = reservation or _bazels_times(outcome)
  timed_out = reservation.pop("timed_out")
  log_file = outputs.get("test.log")
  log = writing.tail(log_file) if log_file and log_file.is_file() else ""
  if outcome["status"] == "PASSED":
    attempt = Attempt(True, _why_hollow(cases, log), "", **reservation)
  else:
    reason = "It timed out." if timed_out else _why_failed(cases, log)
    attempt = Attempt(False, reason, log, **reservation)
  attempt.cases, attempt.is_extra = cases, is_extra
  attempt.part = f"shard {subject.get('shard', 1)}, run {subject.get('run', 1)}"
  result.attempts.append(attempt)


def _why_hollow(cases: Sequence[Case], log: str) -> str:
  """Returns why a pass does not count, or nothing. Most rules pass a skip."""
  if too_few := hardware.SKIPPED_FOR_TOO_FEW.search(log):
    return f"A case was skipped, since it needs {too_few[1]} IPUs."
  if cases:
    skipped_all = all(case.status == NOT_RUN for case in cases)
  else:
    last_lines = "\n".join(log.splitlines()[-3:])
    skipped_all = bool(_SKIPPED_ALL_IN_LOG.search(last_lines))
  return results.ALL_SKIPPED if skipped_all else ""


def _cases(xml: ElementTree.Element) -> list[Case]:
  """Returns the cases in a test's XML."""
  return [
    _case(element)
    for element in xml.iter("testcase")
    # One that is named by a label stands for a test that wrote no XML.
    if not element.get("name", "").startswith(("//", "@"))
  ]


def _case(element: ElementTree.Element) -> Case:
  """Returns the case that one of JUnit's `testcase` elements describes."""
  status = NOT_RUN if element.get("status") == "notrun" else PASSED
  reason = ""
  for part in element:
    if part.tag in _STATUS_OF_TAG and status != FAILED:
      status = _STATUS_OF_TAG[part.tag]
      reason = results.shorten(part.get("message", "").partition("\n")[0])
  seconds = re.fullmatch(r"\d{1,9}(\.\d*)?", element.get("time", ""))
  name = filter(None, [element.get("classname"), element.get("name")])
  return Case(
    "::".join(name), status, reason, float(seconds[0]) if seconds else 0
  )


def _bazels_times(outcome: Event) -> dict[str, Any]:
  """Stands in for the reservation of a test that had none, or was killed."""
  start = int(outcome.get("testAttemptStartMillisEpoch", 0)) / 1000
  return {
    "start": start,
    "end": start + int(outcome.get("testAttemptDurationMillis", 0)) / 1000,
    "timed_out": outcome["status"] == "TIMEOUT",
  }


def _why_failed(cases: Sequence[Case], log: str) -> str:
  """Names the cases that failed, or else returns the last line of the log."""
  failed = [
    case.name.rpartition("::")[2] for case in cases if case.status == FAILED
  ]
  if failed:
    names = ", ".join(failed[:_MAX_NAMED_CASES])
    if len(failed) > _MAX_NAMED_CASES:
      names += f" and {len(failed) - _MAX_NAMED_CASES} more"
    return f"{names} failed."
  last_line = log.strip().rpartition("\n")[2]
  return results.shorten(last_line) or "It failed with no output."
