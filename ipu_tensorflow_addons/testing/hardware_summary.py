"""A pytest plugin that counts the cases that need IPUs, and reports on them.

Under pytest-xdist it runs in the controller, which collects no cases. It learns
of them from their reports, and of the rest from each worker that finishes.
"""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Any, Iterator, Sequence

import pytest

from ipu_tensorflow_addons._support import command
from ipu_tensorflow_addons.pod import provenance, results
from ipu_tensorflow_addons.sdk import flags, hardware, stack
from ipu_tensorflow_addons.testing import (
  case_reports,
  crashes,
  dispatching,
  ipus_mark,
  placement,
  teardowns,
  withholding,
)
from ipu_tensorflow_addons.testing.case_reports import Report

if TYPE_CHECKING:
  from ipu_tensorflow_addons.pod.health import Evidence
  from ipu_tensorflow_addons.pod.history import History
  from ipu_tensorflow_addons.pod.report import Draft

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

  def __init__(
    self,
    config: pytest.Config,
    inventory: Inventory,
    service: dispatching.Dispatching,
  ) -> None:
    self._config = config
    self._service = service
    self._only_collects = config.option.collectonly
    self._cases = inventory.cases
    self._results: dict[str, results.Result] = {}
    # Those of the tries under way, by their cases and their `_part`.
    self._reports: dict[tuple[str, str], list[pytest.TestReport]] = {}
    self._withheld: dict[str, list[list[Report]]] = {}
    self._extra_tries: list[list[Report]] = []
    self._is_logging_withheld = False
    self._suspects: list[Evidence] = []
    self._other_failures: dict[str, Report] = {}
    self._teardown_errors: list[Report] = []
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
        # pytest-xdist has made up the report of a crash, with no `ipus`.
        _conclude(result, [self._other_failures.pop(name)])

  def pytest_collectreport(self, report: pytest.CollectReport) -> None:
    if report.failed:
      self._other_failures[report.nodeid] = report

  def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
    name = report.nodeid
    if self._is_logging_withheld:
      return
    if report.outcome == crashes.WITHHELD:
      self._take_withheld_tries()
      return
    if hasattr(report, "ipus"):
      self._results.setdefault(name, results.Result(name, report.ipus))
    if name not in self._results:
      if report.failed:
        self._other_failures[name] = report
      return
    key = (name, self._part(report))
    # An early pytest-rerunfailures logs no teardown before a rerun.
    is_rerun = any(
      case_reports.is_rerun(earlier) and not case_reports.is_subtest(earlier)
      for earlier in self._reports.get(key, ())
    )
    if is_rerun and report.when == "setup":
      self._add_try(self._reports.pop(key))
    self._reports.setdefault(key, []).append(report)
    is_crash = report.failed and not hasattr(report, "ipus")
    if report.when == "teardown" or is_crash:
      self._add_try(self._reports.pop(key))

  def _part(self, report: Report) -> str:
    """Names a report's worker, if each of them runs every case."""
    is_each = self._config.getoption("dist", None) == "each"
    return report.node.gateway.id if is_each and hasattr(report, "node") else ""

  def pytest_runtest_logfinish(self) -> None:
    self._take_withheld_tries()

  @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # Around the extra runs.
  def pytest_runtestloop(self) -> Iterator[None]:
    yield
    self._take_withheld_tries()
    self._add_missing_results()
    for reports in self._extra_tries:
      self._add_withheld_try(reports, is_extra=True)
    if not (self._service.dispatcher and self._results):
      return
    with self._service.dispatcher.inquiry() as inquiry:
      self._suspects = inquiry.suspects
      if withholding.is_possible(self._config):
        for result in self._results.values():
          inquiry.review(result)
    self._is_logging_withheld = True
    for name, tries in self._withheld.items():
      for report in withholding.standing_reports(
        self._results[name], tries, inquiry.suspect_ipus
      ):
        self._config.hook.pytest_runtest_logreport(report=report)
    self._teardown_errors = teardowns.standing_reports(
      self._config, self._service.folder
    )
    for report in self._teardown_errors:
      self._config.hook.pytest_runtest_logreport(report=report)
    self._is_logging_withheld = False
    if self._history:
      self._history.save(self._results.values())

  def _take_withheld_tries(self) -> None:
    """Adds the tries that have come by way of the dispatcher."""
    dispatcher = self._service.dispatcher
    while dispatcher and dispatcher.notes:
      reports = withholding.unpack(self._config, dispatcher.notes.popleft())
      if case_reports.attempt(reports).is_extra:
        # It waits, since pytest-xdist may have yet to report the first try.
        self._extra_tries.append(reports)
      else:
        self._add_withheld_try(reports, is_extra=False)
        self._announce(self._results[reports[0].nodeid])

  def _add_withheld_try(self, reports: list[Report], is_extra: bool) -> None:
    name = reports[0].nodeid
    self._results.setdefault(name, results.Result(name, reports[0].ipus))
    if name in self._withheld or not is_extra:
      self._withheld.setdefault(name, []).append(reports)
    self._add_try(reports, is_withheld=True)

  def _announce(self, result: results.Result) -> None:
    """Tells the user of a failure that pytest will hear of only at the end."""
    terminal = self._config.pluginmanager.get_plugin("terminalreporter")
    attempt = result.attempts[-1]
    if terminal and not attempt.passed:
      terminal.write("\n")
      terminal.write_line(
        f"{result.label} failed on {hardware.name_ipus(attempt.ipu_ids)}, and "
        f"its verdict awaits a check of the IPUs: {attempt.reason}"
      )

  def _add_try(
    self, reports: Sequence[Report], is_withheld: bool = False
  ) -> None:
    result = self._results[reports[0].nodeid]
    _conclude(result, reports, is_withheld, self._part(reports[0]))
    self._remember(result)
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
  def pytest_sessionfinish(self, session: pytest.Session) -> None:
    self._add_missing_results()
    for result in self._results.values():
      if not result.status:
        result.give_up("pytest stopped before it had finished.")
    if self._draft:
      self._draft.suspects = self._suspects
      self._draft.write(self._problem(session.exitstatus))

  def _problem(self, status: int) -> str:
    """Returns why the run failed, if the results do not show that."""
    if self._other_failures:
      names = ", ".join(sorted(self._other_failures)[:3])
      return (
        f"Of the tests that need no IPUs, or that could not be collected, "
        f"{len(self._other_failures)} failed, such as {names}."
      )
    if self._teardown_errors:
      first = self._teardown_errors[0]
      reason = case_reports.attempt([first]).reason
      return f"The teardown of {first.head_line} failed: {reason}"
    has_failure = any(
      r.status == results.FAILED for r in self._results.values()
    )
    if (
      status == pytest.ExitCode.TESTS_FAILED
      and self._suspects
      and not has_failure
    ):
      return "Some tests were not run, for want of a sound group of IPUs."
    if status == pytest.ExitCode.INTERRUPTED or (status and not has_failure):
      return f"pytest ended with status {int(status)}. See its messages."
    return ""

  def pytest_terminal_summary(self, terminalreporter: Any) -> None:
    for suspect in self._suspects:
      terminalreporter.write_line(suspect.describe(), red=True)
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


def _conclude(
  result: results.Result,
  reports: Sequence[Report],
  is_withheld: bool = False,
  part: str = "",
) -> None:
  """Adds one try at a case to its result, given the reports of its phases."""
  refusals = [r.refusal for r in reports if hasattr(r, "refusal")]
  reason = refusals[0] if refusals else case_reports.why_skipped(reports)
  if reason and not (result.attempts or is_withheld):
    result.conclude(results.NOT_RUN, reason)
    return
  attempt = case_reports.attempt(reports)
  attempt.part = part
  result.attempts.append(attempt)
  if attempt.is_extra:
    return  # The inquiry will review it.
  latest = [attempts[-1] for attempts in results.by_part(result.attempts)]
  if failures := [attempt for attempt in latest if not attempt.passed]:
    result.conclude(results.FAILED, failures[0].reason)
  else:
    result.conclude_as_passed()
