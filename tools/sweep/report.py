"""Writes a sweep's report.json, and junit.xml and index.html from it."""

from __future__ import annotations

import collections
import copy
import dataclasses
import time
from pathlib import Path
from typing import Any, Collection, Sequence

from tools.reporting import writing
from tools.reporting.writing import Report
from tools.sweep import results
from tools.sweep.results import Result

_VERSION = 1
_SECONDS_BETWEEN_DRAFTS = 2
_TEMPLATE = Path(__file__).with_name("index.html.jinja")
_STATUSES = (results.PASSED, results.FLAKY, results.FAILED, results.NOT_RUN)
_OUTCOMES = {
  results.FAILED: writing.FAILURE,
  results.FLAKY: writing.FLAKY_FAILURE,
  results.NOT_RUN: writing.SKIPPED,
}


def name_ipus(ids: Sequence[int]) -> str:
  if len(ids) == 1:
    return f"IPU {ids[0]}"
  firsts = [ipu for ipu in ids if ipu - 1 not in ids]
  lasts = [ipu for ipu in ids if ipu + 1 not in ids]
  runs = (f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts))
  return f"IPUs {', '.join(runs)}"


def compose(
  outcomes: Collection[Result], start: float, end: float, **facts: Any
) -> Report:
  """Returns the content of report.json."""
  attempts = [a for result in outcomes for a in result.attempts if a.pod]
  pods = {attempt.pod: attempt for attempt in attempts}
  offered = (end - start) * sum(len(a.pod_ipus) for a in pods.values())
  used = sum((a.end - a.start) * len(a.ipu_ids) for a in attempts)
  counts = collections.Counter(result.status for result in outcomes)
  simulated = facts.pop("simulated") or any(a.simulated for a in attempts)
  return {
    "version": _VERSION,
    **facts,
    "simulated": simulated,
    "start": start,
    "end": end,
    "utilisation": used / offered if offered else 0,
    "counts": {status: counts[status] for status in _STATUSES},
    "pods": [
      {"name": name, "ipu_ids": list(a.pod_ipus), "simulated": a.simulated}
      for name, a in sorted(pods.items())
    ],
    "targets": [_target(result) for result in outcomes],
  }


def _target(result: Result) -> dict[str, Any]:
  attempts = [dataclasses.asdict(attempt) for attempt in result.attempts]
  for attempt in attempts:
    del attempt["pod_ipus"]
  return {
    "label": result.label,
    "ipus": result.ipus,
    "status": result.status,
    "reason": result.reason,
    "start": min((a["start"] for a in attempts), default=None),
    "end": max((a["end"] for a in attempts), default=None),
    "seconds": result.seconds,
    "ipu_ids": sorted({ipu for a in attempts for ipu in a["ipu_ids"]}),
    "attempts": attempts,
  }


def summary(report: Report) -> str:
  if not report["targets"]:
    return "No test ran"
  counts = ", ".join(f"{n} {status}" for status, n in report["counts"].items())
  return f"{counts}, in {report['end'] - report['start']:.1f} s"


def _case(target: dict[str, Any]) -> writing.Case:
  package, _, name = target["label"].partition(":")
  outcome = _OUTCOMES.get(target["status"])
  log = "".join(attempt["log"] for attempt in target["attempts"])
  return writing.Case(
    package, name, target["seconds"], outcome, target["reason"], log
  )


def write(report: Report, directory: Path) -> None:
  xml = writing.junit(
    "sweep (simulated)" if report["simulated"] else "sweep",
    report["end"] - report["start"],
    [_case(target) for target in report["targets"]],
    report["problem"],
  )
  html = writing.page(
    _TEMPLATE, **report, summary=summary(report), name_ipus=name_ipus
  )
  writing.write(directory, report, xml, html)


class Draft:
  """The report of a sweep under way, which is true whenever the sweep ends.

  Attributes:
    directory: Where the report goes.
    results: Those of the selected tests, which the sweep concludes in place.
  """

  def __init__(self, directory: Path, stack: str) -> None:
    self.directory = directory
    self.results: Sequence[Result] = ()
    self._facts = {"stack": stack, "device": "", "simulated": False}
    self._start = time.time()
    self._concluded = 0
    self._next_draft = 0.0

  def begin(
    self, selected: Sequence[Result], device: str, simulated: bool
  ) -> None:
    """Notes that the tests are about to start."""
    self.results, self._start = selected, time.time()
    self._facts.update(device=device, simulated=simulated)
    self.write(writing.UNFINISHED)

  def keep_up(self) -> None:
    """Writes any new results, but not so often as to slow the sweep."""
    concluded = sum(bool(result.status) for result in self.results)
    if concluded > self._concluded and time.monotonic() >= self._next_draft:
      self._concluded = concluded
      self.write(writing.UNFINISHED)
      self._next_draft = time.monotonic() + _SECONDS_BETWEEN_DRAFTS

  def write(self, problem: str) -> Report:
    """Writes the report as it would be if the sweep ended now."""
    outcomes = [copy.copy(result) for result in self.results]
    for result in outcomes:
      if not result.status:
        result.give_up("It had not finished.")
    content = compose(
      outcomes, self._start, time.time(), **self._facts, problem=problem
    )
    write(content, self.directory)
    return content
