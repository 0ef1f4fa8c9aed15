"""Reads and changes the reports that pytest makes of one try at a case."""

from __future__ import annotations

import time
from typing import Any, Sequence

import pytest
from _pytest.reports import TestReport  # pytest 6 has no public name for it.

from ipu_tensorflow_addons.pod import results

# A `pytest.TestReport`, with the attributes that plugins give it.
Report = Any

_MAX_LOG_LENGTH = 100_000


def is_rerun(report: Report) -> bool:
  """Returns whether this is a failure that pytest-rerunfailures will repeat."""
  return bool(report.outcome == "rerun")


def is_subtest(report: Report) -> bool:
  return hasattr(report, "context")


def failures(reports: Sequence[Report]) -> list[Report]:
  return [report for report in reports if report.failed or is_rerun(report)]


def why_skipped(reports: Sequence[Report]) -> str:
  """Returns why a try shows nothing about its IPUs, if that is so."""
  if failures(reports):
    return ""
  skips = [r for r in reports if r.skipped and not is_subtest(r)]
  if not skips:
    was_called = any(report.when == "call" for report in reports)
    return "" if was_called else "Only its fixtures were run."
  if hasattr(skips[0], "wasxfail"):
    return "It failed as expected, which shows nothing about the IPUs."
  return str(skips[0].longrepr[-1]).replace("Skipped: ", "", 1)


def attempt(reports: Sequence[Report]) -> results.Attempt:
  """Returns a try as a sweep's report has it."""
  records = [r.reservation for r in reports if getattr(r, "reservation", None)]
  now = time.time()
  seconds = sum(report.duration for report in reports)
  where = records[-1] if records else {"start": now - seconds, "end": now}
  if not failures(reports):
    attempt = results.Attempt(True, why_skipped(reports), "", **where)
    attempt.has_skips = any(report.skipped for report in reports)
    return attempt
  failure = failures(reports)[0]
  captured = [text for _, text in failure.sections]
  log = "\n".join([*captured, failure.longreprtext])[-_MAX_LOG_LENGTH:]
  crash = getattr(failure.longrepr, "reprcrash", None)
  message = crash.message if crash else str(failure.longrepr)
  reason = results.shorten(message.partition("\n")[0])
  return results.Attempt(False, reason, log, **where)


def crash(item: pytest.Item) -> Report:
  """Returns the report of a try that has ended its process."""
  reason = "The worker crashed while running it."
  return TestReport(item.nodeid, item.location, {}, "failed", reason, "call")


def make_failure(report: Report, reason: str) -> None:
  """Turns a skip, an error or an expected failure into a plain failure."""
  report.outcome, report.when, report.longrepr = "failed", "call", reason
  report.__dict__.pop("wasxfail", None)
