"""Writes a sweep's report.json, and junit.xml and index.html from it."""

from __future__ import annotations

import collections
import copy
import time
from pathlib import Path
from typing import Any, Collection, Iterator, Sequence

from ipu_tensorflow_addons.pod import results, trends
from ipu_tensorflow_addons.pod.health import Evidence
from ipu_tensorflow_addons.pod.history import Earlier, History
from ipu_tensorflow_addons.pod.provenance import Provenance
from ipu_tensorflow_addons.pod.results import Result
from ipu_tensorflow_addons.reporting import writing
from ipu_tensorflow_addons.reporting.writing import Report
from ipu_tensorflow_addons.sdk import hardware

_VERSION = 1
_SECONDS_BETWEEN_DRAFTS = 2
_MAX_SHARE_OF_TIME = 0.02
_TEMPLATE = Path(__file__).with_name("index.html.jinja")
_JUNIT_OUTCOMES = {
  results.FAILED: writing.FAILURE,
  results.FLAKY: writing.FLAKY_FAILURE,
  results.NOT_RUN: writing.SKIPPED,
}


def compose(
  outcomes: Collection[Result],
  start: float,
  end: float,
  *,
  stack: str,
  device: str,
  simulated: bool,
  problem: str,
  provenance: Provenance | None = None,
  suspects: Sequence[Evidence] = (),
) -> Report:
  """Returns the content of report.json.

  Args:
    outcomes: The tests' results, all of them concluded.
    start: When the tests started, in seconds since 1970.
    end: When they ended.
    stack: Names TensorFlow, Keras and Python.
    device: Names the IPUs.
    simulated: Whether this machine's are simulated. A worker's may be too.
    problem: What went wrong with the sweep as a whole, or nothing.
    provenance: Its commit and command, if they are known.
    suspects: What an inquiry has found, on the one pod that there then is.
  """
  attempts = [a for result in outcomes for a in result.attempts if a.pod]
  # Any one attempt on a pod can describe it.
  pods = {attempt.pod: attempt for attempt in attempts}
  ipu_count = sum(len(attempt.pod_ipus) for attempt in pods.values())
  available_seconds = (end - start) * ipu_count
  used_seconds = sum(a.seconds * len(a.ipu_ids) for a in attempts)
  counts = collections.Counter(result.status for result in outcomes)
  return {
    "version": _VERSION,
    "stack": stack,
    "device": device,
    "problem": problem,
    **(provenance or Provenance())._asdict(),
    "simulated": simulated or any(attempt.simulated for attempt in attempts),
    "start": start,
    "end": end,
    "utilisation": used_seconds / available_seconds if available_seconds else 0,
    "counts": {status: counts[status] for status in results.STATUSES},
    "pods": [
      _pod_entry(attempt, suspects) for _, attempt in sorted(pods.items())
    ],
    "changes": None,
    "flakes": None,
    "targets": [_target_entry(result) for result in outcomes],
  }


def _pod_entry(
  attempt: results.Attempt, suspects: Sequence[Evidence]
) -> dict[str, Any]:
  """Returns the entry in report.json for the pod of an attempt."""
  return {
    "name": attempt.pod,
    "ipu_ids": list(attempt.pod_ipus),
    "simulated": attempt.simulated,
    "suspect_ipu_ids": sorted(i for s in suspects for i in s.device.ipus),
    "suspects": [
      {
        "ipu_ids": list(suspect.device.ipus),
        "failed_runs": len(suspect.strikes),
        "passed_runs": suspect.passes,
        "tests": suspect.tests,
        "evidence": suspect.describe(),
      }
      for suspect in suspects
    ],
  }


def _target_entry(result: Result) -> dict[str, Any]:
  """Returns a test's entry in report.json."""
  attempts = [dict(vars(attempt)) for attempt in result.attempts]
  for attempt in attempts:
    del attempt["pod_ipus"], attempt["cases"], attempt["part"]
  own = result.own_attempts
  return {
    "label": result.label,
    "ipus": result.ipus,
    "status": result.status,
    "reason": result.reason,
    "start": min((attempt.start for attempt in own), default=None),
    "end": max((attempt.end for attempt in own), default=None),
    "seconds": result.seconds,
    "ipu_ids": sorted({ipu for attempt in own for ipu in attempt.ipu_ids}),
    "attempts": attempts,
    "cases": [case._asdict() for case in result.cases],
  }


def summary(report: Report) -> str:
  """Returns the counts of each status and the time taken, on one line."""
  if not report["targets"]:
    return "No test ran"
  counts = ", ".join(f"{n} {status}" for status, n in report["counts"].items())
  return f"{counts}, in {report['end'] - report['start']:.1f} s"


def describe_changes(report: Report) -> str:
  """Returns a sentence about the report's `changes`, or nothing."""
  changes = report["changes"]
  if not changes:
    return ""
  since = f"commit {changes['since'][:10]}" if changes["since"] else ""
  if not changes["compared"]:
    return since and f"The history has no sweep of these tests at {since}."
  tally = trends.summary(changes) or "no change"
  return f"Since {since or 'the last sweep'}: {tally}."


def _split_label(label: str) -> tuple[str, str]:
  """Returns a test's package and name, or a case's file and name."""
  place, _, name = label.partition(":")
  return place, name.lstrip(":")


def _junit_cases(target: dict[str, Any]) -> Iterator[writing.Case]:
  """Yields an entry for a target, and one for each of its cases."""
  package, name = _split_label(target["label"])
  outcome = _JUNIT_OUTCOMES.get(target["status"])
  log = "".join(a["log"] for a in target["attempts"] if not a["is_excused"])
  yield writing.Case(
    package, name, target["seconds"], outcome, target["reason"], log
  )
  for case in target["cases"]:
    outcome = _JUNIT_OUTCOMES.get(case["status"])
    yield writing.Case(
      target["label"],
      case["name"],
      case["seconds"],
      outcome,
      case["reason"],
      "",
    )


def write(report: Report, directory: Path) -> None:
  """Writes the three files of a report from `compose`."""
  xml = writing.junit(
    "sweep (simulated)" if report["simulated"] else "sweep",
    report["end"] - report["start"],
    [case for target in report["targets"] for case in _junit_cases(target)],
    report["problem"],
  )
  html = writing.page(
    _TEMPLATE,
    **report,
    summary=summary(report),
    date=time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(report["start"])),
    changes_in_words=describe_changes(report),
    name_ipus=hardware.name_ipus,
    split_label=_split_label,
  )
  writing.write(directory, report, xml, html)


class Draft:
  """The report of a sweep under way, which is true whenever the sweep ends.

  Attributes:
    directory: Where the report goes.
    page: Its index.html.
    provenance: The sweep's commit and command, once the caller has set them.
    suspects: Likewise, what its inquiry has found.
  """

  def __init__(self, directory: Path, stack: str) -> None:
    self.directory = directory
    self.page = directory / writing.HTML
    self.provenance = Provenance()
    self.suspects: Sequence[Evidence] = ()
    self._history: History | None = None
    self._since = ""
    self._baseline: dict[str, Earlier] = {}
    self._results: Collection[Result] = ()
    self._stack = stack
    self._device = ""
    self._simulated = False
    self._start = time.time()
    self._concluded = 0
    self._next_draft = 0.0

  def begin(
    self, selected: Collection[Result], device: str, simulated: bool
  ) -> None:
    """Notes that the tests are starting. The caller concludes them in place."""
    self._results = selected
    self._device = device
    self._simulated = simulated
    self._start = time.time()
    self.write(writing.UNFINISHED)

  def remember_in(self, history: History, since: str = "") -> None:
    """Has the results saved in a history that has begun, and compared with it.

    Args:
      history: The history.
      since: The commit whose results to compare with, if not the latest ones.
    """
    self._history, self._since = history, since
    self._baseline = history.latest(since)

  def refresh(self) -> None:
    """Saves any new results. It writes them, but not so often as to be slow."""
    if self._history:
      self._history.save(self._results)
    concluded = sum(bool(result.status) for result in self._results)
    if concluded > self._concluded and time.monotonic() >= self._next_draft:
      self._concluded = concluded
      start = time.monotonic()
      self.write(writing.UNFINISHED)
      pause = (time.monotonic() - start) / _MAX_SHARE_OF_TIME
      self._next_draft = start + max(pause, _SECONDS_BETWEEN_DRAFTS)

  def write(self, problem: str) -> Report:
    """Writes the report as it would be if the sweep ended now."""
    outcomes = [copy.copy(result) for result in self._results]
    for result in outcomes:
      if not result.status:
        result.give_up("It had not finished.")
    content = compose(
      outcomes,
      self._start,
      time.time(),
      stack=self._stack,
      device=self._device,
      simulated=self._simulated,
      problem=problem,
      provenance=self.provenance,
      suspects=self.suspects,
    )
    if self._history:
      self._history.save(self._results)
      changes = trends.changes(outcomes, self._baseline)
      content["changes"] = {"since": self._since, **changes}
      content["flakes"] = trends.flakes(outcomes, self._history)
    write(content, self.directory)
    return content
