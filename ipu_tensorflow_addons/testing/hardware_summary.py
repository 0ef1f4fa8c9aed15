"""A pytest plugin that counts the cases that need IPUs, and reports on them.

Under pytest-xdist it runs in the controller, which collects no cases. It learns
of them from their reports, and of the rest from each worker that finishes.
"""

from __future__ import annotations

import collections
import time
from typing import TYPE_CHECKING, Any, Sequence

import pytest

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.pod import provenance, results
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.testing import ipus_mark, placement

if TYPE_CHECKING:
  from ipu_tensorflow_addons.pod.history import History
  from ipu_tensorflow_addons.pod.report import Draft

_MAX_LOG_LENGTH = 100_000
_WORKER_OUTPUT = "ipu_addons_cases"


class Inventory:
  """Lists the marked cases, in a process that collects them.

  Attributes:
    cases: For each node id, the number of IPUs and whether it is selected.
  """

  def __init__(self, config: pytest.Config) -> None:
    self.cases: dict[str, tuple[int, bool]] = {}
    if hasattr(config, "workeroutput"):
      config.workeroutput[_WORKER_OUTPUT] = self.cases

  def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
    self._add(items, is_selected=False)

  def pytest_collection_finish(self, session: pytest.Session) -> None:
    self._add(session.items, is_selected=True)

  def _add(self, items: Sequence[pytest.Item], is_selected: bool) -> None:
    for item in items:
      if need := ipus_mark.read(item):
        self.cases[item.nodeid] = (need.ipus, is_selected)


class HardwareSummary:
  """Gives each such case a result, as a sweep gives each target one."""

  def __init__(self, config: pytest.Config, inventory: Inventory) -> None:
    self._only_collects = config.option.collectonly
    self._cases = inventory.cases
    self._results: dict[str, results.Result] = {}
    self._reports: dict[str, list[pytest.TestReport]] = {}
    self._other_failures: set[str] = set()
    self._draft: Draft | None = None
    self._history: History | None = None
    self._root = config.rootpath
    self._command = ["pytest", *config.invocation_params.args]
    self._since = ""

  def pytest_sessionstart(self, session: pytest.Session) -> None:
    directory = session.config.option.ipu_report
    if not directory or self._only_collects:
      return
    # These import Jinja, which would slow every run of pytest.
    from ipu_tensorflow_addons.pod import report
    from ipu_tensorflow_addons.reporting import writing

    try:
      self._draft = report.Draft(writing.prepare(directory), stack.describe())
      if reference := session.config.option.ipu_compare_with:
        self._since = provenance.resolve(self._root, reference)
    except command.UserError as error:
      message = str(error).replace("--report", "--ipu-report")
      raise pytest.UsageError(message) from None
    self._draft.provenance = provenance.of(self._root, self._command)
    self._draft.begin(
      self._results.values(), _device(), placement.has_simulated_pod()
    )

  def pytest_collection_finish(self) -> None:
    self._add_missing_results()

  @pytest.hookimpl(optionalhook=True)
  def pytest_testnodedown(self, node: Any) -> None:
    self._cases.update(
      getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT, {})
    )

  def _add_missing_results(self) -> None:
    for name, (ipus, is_selected) in self._cases.items():
      result = self._results.setdefault(name, results.Result(name, ipus))
      if not is_selected:
        result.conclude(results.NOT_RUN, "It was deselected.")
      elif name in self._other_failures:
        self._other_failures.remove(name)
        result.conclude(results.FAILED, "It crashed in its fixtures.")

  def pytest_collectreport(self, report: pytest.CollectReport) -> None:
    if report.failed:
      self._other_failures.add(report.nodeid)

  def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
    name = report.nodeid
    if hasattr(report, "ipus"):
      self._results.setdefault(name, results.Result(name, report.ipus))
    if name not in self._results:
      if report.failed:
        self._other_failures.add(name)
      return
    self._reports.setdefault(name, []).append(report)
    # pytest-xdist makes up the report of a crash, which has no `ipus`.
    is_crash = report.failed and not hasattr(report, "ipus")
    if report.when == "teardown" or is_crash or _is_rerun(report):
      _conclude(self._results[name], self._reports.pop(name))
      self._remember(self._results[name])
      if self._draft:
        self._draft.refresh()

  def _remember(self, result: results.Result) -> None:
    """Saves a result in the history, which begins once a case has had IPUs."""
    if not self._history and any(a.ipu_ids for a in result.attempts):
      from ipu_tensorflow_addons.pod import history

      self._history = history.History(
        self._root, "pytest", placement.has_simulated_pod()
      )
      self._history.begin(provenance.of(self._root, self._command))
      if self._draft:
        self._draft.remember_in(self._history, self._since)
    if self._history:
      self._history.save([result])

  @pytest.hookimpl(trylast=True)  # After pytest-xdist has heard its workers.
  def pytest_sessionfinish(self, exitstatus: int) -> None:
    self._add_missing_results()
    for result in self._results.values():
      if not result.status:
        result.give_up("pytest stopped before it had finished.")
    if self._draft:
      self._draft.write(self._problem(exitstatus))

  def _problem(self, status: int) -> str:
    """Returns why the run failed, if the results do not show that."""
    if self._other_failures:
      names = ", ".join(sorted(self._other_failures)[:3])
      return (
        f"Of the tests that need no IPUs, or that could not be collected, "
        f"{len(self._other_failures)} failed, such as {names}."
      )
    has_failure = any(
      r.status == results.FAILED for r in self._results.values()
    )
    if status == pytest.ExitCode.INTERRUPTED or (status and not has_failure):
      return f"pytest ended with status {int(status)}. See its messages."
    return ""

  def pytest_terminal_summary(self, terminalreporter: Any) -> None:
    if self._results and not self._only_collects:
      counts = collections.Counter(r.status for r in self._results.values())
      tally = ", ".join(f"{counts[s]} {s}" for s in results.STATUSES)
      terminalreporter.write_line(
        f"Tests that need IPUs: {tally}. Device: {_device()}."
      )
    if self._draft:
      terminalreporter.write_line(f"See {self._draft.page}")


def _device() -> str:
  """Names what the marked cases run on."""
  if flags.use_ipu_model():
    return stack.describe_ipu_model()
  if not placement.has_simulated_pod() and not stack.has_sdk():
    return "none"
  noun = "simulated IPU" if placement.has_simulated_pod() else "IPU"
  return command.plural(hardware.count_ipus(), noun)


def _is_rerun(report: Any) -> bool:
  """Returns whether this is a failure that pytest-rerunfailures will repeat."""
  return bool(report.outcome == "rerun")


def _conclude(result: results.Result, reports: Sequence[Any]) -> None:
  """Adds one try at a case to its result, given the reports of its phases."""
  failures = [r for r in reports if r.failed or _is_rerun(r)]
  # Only a subtest's report has a context, and the case goes on after it.
  skips = [r for r in reports if r.skipped and not hasattr(r, "context")]
  if skips and not failures:
    result.conclude(results.NOT_RUN, _why_skipped(skips[0]))
    return

  records = [r.reservation for r in reports if getattr(r, "reservation", None)]
  now = time.time()
  seconds = sum(report.duration for report in reports)
  where = records[-1] if records else {"start": now - seconds, "end": now}
  if failures:
    failure = failures[0]
    captured = [text for _, text in failure.sections]
    log = "\n".join([*captured, failure.longreprtext])[-_MAX_LOG_LENGTH:]
    crash = getattr(failure.longrepr, "reprcrash", None)
    message = crash.message if crash else str(failure.longrepr)
    reason = results.shorten(message.partition("\n")[0])
    result.attempts.append(results.Attempt(False, reason, log, **where))
    result.conclude(results.FAILED, reason)
  else:
    result.attempts.append(results.Attempt(True, "", "", **where))
    result.conclude_as_passed()


def _why_skipped(report: Any) -> str:
  if hasattr(report, "wasxfail"):
    return "It failed as expected, which shows nothing about the IPUs."
  return str(report.longrepr[-1]).replace("Skipped: ", "", 1)
