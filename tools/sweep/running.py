"""Runs a sweep's tests, and then whatever extra runs its inquiry asks for."""

from __future__ import annotations

import argparse
import os
from typing import Callable, Sequence

from ipu_tensorflow_addons.pod import locks, report, results, turns
from ipu_tensorflow_addons.pod.dispatcher import Dispatcher
from ipu_tensorflow_addons.reporting import writing
from tools.sweep import events, remote
from tools.sweep.bazel import Event
from tools.sweep.preparation import Sweep
from tools.sweep.progress import Progress, show

# Bazel did all that it was asked: every test passed (0), or some failed (3).
_FINISHED_STATUSES = (0, 3)

# Is called many times a second, with Bazel's new events if there are any.
_Listener = Callable[[Sequence[Event]], None]


class Run:
  """Concludes the results of a sweep, and shows them as they come."""

  def __init__(
    self, sweep: Sweep, asked: argparse.Namespace, draft: report.Draft
  ) -> None:
    """Takes the sweep, the user's options, and the report to update."""
    self._sweep = sweep
    self._flags = [*asked.flags, *sweep.flags]
    if asked.reruns:
      self._flags.append(f"--flaky_test_attempts={1 + asked.reruns}")
    self._queue_timeout = asked.queue_timeout
    self._draft = draft
    self._progress = Progress(sweep.selected, sweep.available)
    self._by_label = {result.label: result for result in sweep.selected}

  def complete(self) -> str:
    """Runs the tests, and returns what went wrong with Bazel itself, if any."""
    for result in self._sweep.selected:
      if result.status:
        self._progress.show_result(result)
    if self._sweep.available.remote:
      problem = self._run_on_workers()
    else:
      problem = self._run_on_this_pod()
    self._progress.clear()
    return problem

  def _run_on_workers(self) -> str:
    watch = remote.Watch(self._sweep.found, self._queue_timeout)
    try:
      problem = self._run_each_test(watch.follow)
    except remote.StalledError:
      for result in self._sweep.selected:
        if not result.status:
          result.conclude(results.FAILED, watch.why_stalled(result.ipus))
          self._progress.show_result(result)
      show(watch.cancel())
      return ""
    if self._sweep.bazel.interrupted:
      self._draft.write(problem)  # The service may be slow to answer.
      show(watch.cancel())
    return problem

  def _run_on_this_pod(self) -> str:
    available = self._sweep.available
    assert available.lock_directory
    locks.make_directory(available.lock_directory)  # A sandbox needs it.
    # A test knows its label without the leading "@".
    labels = {label.lstrip("@"): label for label in self._sweep.targets}
    known = self._sweep.history.durations()
    durations = {k: known[v] for k, v in labels.items() if v in known}
    dispatcher = Dispatcher(lambda: available.devices, durations)

    def next_round() -> list[str]:
      with dispatcher.inquiry() as inquiry:
        return [labels[test] for test in inquiry.next_round()]

    with dispatcher.serving() as address:
      os.environ[turns.ADDRESS] = address
      problem = self._run_each_test()
      while not problem and (tests := next_round()):
        self._progress.show_round(len(tests))
        problem = self._bazel_test(
          tests,
          lambda news: events.record_extras(news, self._by_label),
          "--flaky_test_attempts=1",
        )
    with dispatcher.inquiry() as inquiry:
      self._draft.suspects = inquiry.suspects
      for result in self._sweep.selected:
        before = (result.status, result.reason)
        inquiry.review(result)
        if (result.status, result.reason) != before:
          self._progress.show_revision(result)
    return problem

  def _run_each_test(self, watch: _Listener = lambda _: None) -> str:
    def record(news: Sequence[Event]) -> None:
      for event in news:
        if concluded := events.record(event, self._by_label):
          self._progress.show_result(concluded)
      watch(news)

    targets = self._sweep.targets
    problem = self._bazel_test(targets, record) if targets else ""
    for result in self._sweep.selected:
      if not result.status:
        result.give_up(problem or "Bazel skipped it.")
        self._progress.show_result(result)
    return problem

  def _bazel_test(
    self, targets: Sequence[str], record: _Listener, *flags: str
  ) -> str:
    """Runs one `bazel test`, and returns its problem, if it had one."""

    def follow(news: Sequence[Event]) -> None:
      record(news)
      self._progress.refresh()
      self._draft.refresh()

    bazel = self._sweep.bazel
    with self._sweep.flags_for_other_rules(targets) as more_flags:
      status = bazel.test([*self._flags, *more_flags, *flags], targets, follow)
    if bazel.interrupted:
      return writing.INTERRUPTED
    if status not in _FINISHED_STATUSES:
      return f"Bazel ended with status {status}. See its messages."
    return ""
