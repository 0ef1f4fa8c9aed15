"""Keeps a sweep on remote workers from waiting for ever, or leaving work."""

from __future__ import annotations

import time
from typing import Sequence

from ipu_tensorflow_addons._support import command
from tools.sweep import operations, schedule
from tools.sweep.bazel import Event
from tools.sweep.survey import Survey

_SECONDS_BETWEEN_QUESTIONS = 10


class StalledError(Exception):
  """No worker has had any of the sweep's tests for too long."""


class Watch:
  """Follows one `bazel test` whose tests run on a service."""

  def __init__(self, survey: Survey, queue_timeout: int) -> None:
    self._survey = survey
    self._queue_timeout = queue_timeout
    self._operations: operations.Operations | None = None
    self._last_work = self._last_question = time.monotonic()

  def follow(self, news: Sequence[Event]) -> None:
    """Takes in Bazel's events, and is called between them too.

    Raises:
      StalledError: All that is left has stood in the queue for too long.
    """
    now = time.monotonic()
    for event in news:
      if "started" in event:
        invocation = event["started"]["uuid"]
        self._operations = operations.Operations(self._survey, invocation)
      if "progress" not in event:
        self._last_work = now
    interval = min(_SECONDS_BETWEEN_QUESTIONS, self._queue_timeout)
    if not self._operations or now - self._last_question < interval:
      return
    self._last_question = now
    patience = self._queue_timeout
    try:
      if not self._operations.are_only_queued():
        self._last_work = now
    except operations.UnavailableError:  # A test may be running, unseen.
      patience += max(self._survey.timeouts()) + schedule.REMOTE_PATIENCE
    if now - self._last_work > patience:
      raise StalledError

  def why_stalled(self, size: int) -> str:
    """Returns the reason for a test that was left in the queue."""
    return (
      f"No worker took it in {self._queue_timeout} s, so none seems to have "
      f"{command.plural(size, 'IPU')}. Lower --ipus, or if the workers are "
      "only busy, raise --queue-timeout."
    )

  def cancel(self) -> str:
    """Stops what Bazel has left on the service, and says how that went."""
    try:
      count = self._operations.cancel() if self._operations else 0
    except operations.UnavailableError as error:
      return f"Tests may go on running on the service, since {error}."
    return f"Cancelled {command.plural(count, 'action')} on the service."
