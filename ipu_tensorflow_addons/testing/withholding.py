"""Keeps a case's failure from pytest until its IPUs are known to be sound.

A failure that pytest has counted cannot be taken back. So the process that runs
a case diverts its reports, and sends those of a failure to the dispatcher's
owner, which logs the ones that stand once the inquiry is over. The same goes
for a skip or an expected failure, behind which a bad IPU can hide a failure.
"""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator, Sequence

import pytest

from ipu_tensorflow_addons.pod import results
from ipu_tensorflow_addons.testing import case_reports
from ipu_tensorflow_addons.testing.case_reports import Report


def is_possible(config: pytest.Config) -> bool:
  """Returns False if the user wants pytest to stop at a failure."""
  stoppers = ("maxfail", "usepdb", "stepwise")
  return not any(config.getoption(name, False) for name in stoppers)


class _Hooks:
  """A node's hooks, with some of them replaced."""

  def __init__(self, hooks: Any, **replacements: Callable[..., None]) -> None:
    self._hooks = hooks
    vars(self).update(replacements)

  def __getattr__(self, name: str) -> Any:
    return getattr(self._hooks, name)


@contextlib.contextmanager
def replacing_hooks(
  session: pytest.Session, **replacements: Callable[..., None]
) -> Iterator[None]:
  """Has a session's nodes call these functions, in place of hooks so named."""
  find_hooks = session.gethookproxy
  with pytest.MonkeyPatch.context() as patch:
    patch.setitem(
      vars(session),
      "gethookproxy",
      lambda path: _Hooks(find_hooks(path), **replacements),
    )
    yield


@contextlib.contextmanager
def settling_subtests(
  config: pytest.Config, reports: Sequence[Report]
) -> Iterator[None]:
  """Keeps the failed subtests of a try from counting in any other."""
  if any(map(case_reports.is_rerun, reports)):
    # pytest-rerunfailures takes back only those that have been logged.
    for report in filter(case_reports.is_subtest, reports):
      if report.failed:
        report.outcome = "rerun"
  yield
  # pytest would keep their number for the rest of the run.
  subtests = config.pluginmanager.get_plugin("subtests")
  if key := getattr(subtests, "failed_subtests_key", None):
    config.stash[key].clear()


def pack(config: pytest.Config, reports: Sequence[Report]) -> list[Any]:
  """Returns reports as JSON can carry them."""
  if any(r.failed and case_reports.is_subtest(r) for r in reports):
    for report in reports:  # This is where pytest fails such a subtest's case.
      config.hook.pytest_report_teststatus(report=report, config=config)
  serialize = config.hook.pytest_report_to_serializable
  return [serialize(config=config, report=report) for report in reports]


def unpack(config: pytest.Config, packed: Sequence[Any]) -> list[Report]:
  """Undoes `pack`."""
  restore = config.hook.pytest_report_from_serializable
  reports = [restore(config=config, data=data) for data in packed]
  for report in reports:
    if isinstance(report.longrepr, list):  # pytest insists on a skip's tuple.
      report.longrepr = tuple(report.longrepr)
  return reports


def standing_reports(
  result: results.Result,
  tries: Sequence[Sequence[Report]],
  suspect_ipus: Sequence[int],
) -> list[Report]:
  """Returns the reports that give pytest the verdict of a concluded result.

  Args:
    result: That of a case whose every try was withheld.
    tries: The reports of each of its attempts.
    suspect_ipus: The ids of the IPUs whose failures do not count.
  """
  reports_of = dict(zip(map(id, result.attempts), tries))
  fair = results.deciding(result.attempts, suspect_ipus)
  if not fair:
    failure = next(report for report in tries[-1] if not report.passed)
    case_reports.make_failure(failure, f"Not run: {result.reason}")
    return [failure]
  last = next((i for i, a in enumerate(fair) if a.passed), len(fair) - 1)
  *earlier, final = (reports_of[id(a)] for a in fair[: last + 1])
  for failure in case_reports.failures(final):
    failure.outcome = "failed"
  reruns = [t for t in earlier if any(map(case_reports.is_rerun, t))]
  return [report for reports in [*reruns, final] for report in reports]
