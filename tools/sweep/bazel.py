"""Runs `bazel test`, and follows its Build Event Protocol."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from typing import IO, Any, Callable, Dict, Iterator, Sequence

from ipu_tensorflow_addons._support import processes
from ipu_tensorflow_addons._support.command import UserError

# One message of the Build Event Protocol, or a part of one, as parsed JSON.
Event = Dict[str, Any]

_QUIET_FLAGS = (
  "--noshow_progress",
  "--show_result=0",
  "--curses=no",
  "--test_output=summary",
  "--test_summary=none",
  "--ui_event_filters=-info",
)
# Each label is followed by its configuration.
_EDGE = re.compile(r'"(.*) \(\w+\)" -> "(.*) \(\w+\)"')
_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.05


def _parse_event(line: bytes) -> Event:
  """Parses one line of Bazel's file of events."""
  try:  # Bazel writes each byte of a name as if it were a Latin-1 character.
    return json.loads(line.decode().encode("latin-1").decode())
  except UnicodeError:
    return json.loads(line)


class Bazel:
  """The Bazel that started this program.

  Attributes:
    interrupted: Whether a signal has stopped a command.
  """

  def __init__(self, program: Sequence[str], flags: Sequence[str]) -> None:
    """Takes Bazel with its startup options, and flags for every command."""
    self._program = list(program)
    self._flags = list(flags)
    self.interrupted = False

  def query(self, expression: str) -> list[str]:
    """Returns the labels of the targets that a query finds."""
    return self._ask("query", "--output=label", expression).splitlines()

  def edges(
    self, flags: Sequence[str], expression: str
  ) -> list[tuple[str, str]]:
    """Returns each dependency among a query's targets, as a pair of labels.

    The graph is the one that `test` would have with these flags.
    """
    output = ["--output=graph", "--nograph:factored", "--graph:node_limit=-1"]
    graph = self._ask("cquery", *self._flags, *flags, *output, expression)
    return _EDGE.findall(graph)

  def _ask(self, *arguments: str) -> str:
    result = subprocess.run(
      [*self._program, *arguments],
      capture_output=True,
      preexec_fn=processes.end_with_parent(),
    )
    if result.returncode:
      log = result.stderr.decode(errors="replace").rstrip()
      raise UserError(f"Bazel cannot list these targets:\n{log}")
    return os.fsdecode(result.stdout)

  def test(
    self,
    flags: Sequence[str],
    targets: Sequence[str],
    follow: Callable[[list[Event]], None],
    stderr: IO[str] | None = None,
  ) -> int:
    """Runs `bazel test`, and returns its exit status.

    Args:
      flags: Those to add to the ones that every command gets.
      targets: Labels or patterns.
      follow: Is called many times a second with the new events, if any.
      stderr: Takes Bazel's messages, which otherwise go to the user.
    """
    with tempfile.NamedTemporaryFile(prefix="sweep-events-") as events:
      command = [
        *self._program,
        "test",
        *self._flags,
        *_QUIET_FLAGS,
        *flags,
        f"--build_event_json_file={events.name}",
        "--nobuild_event_json_file_path_conversion",
        "--",
        *targets,
      ]
      # In a session of its own, it gets one signal for each Ctrl-C, from us.
      process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        start_new_session=True,
        preexec_fn=processes.end_with_parent(),
      )
      with process, self._forwarding_signals(process):
        running, partial_line = True, b""
        while running:
          time.sleep(_POLL_SECONDS)
          running = process.poll() is None
          *lines, partial_line = (partial_line + events.read()).split(b"\n")
          follow([_parse_event(line) for line in lines])
    return process.returncode

  @contextlib.contextmanager
  def _forwarding_signals(self, process: subprocess.Popen) -> Iterator[None]:
    """Passes Ctrl-C and its like on to Bazel, in place of ending the sweep."""

    def interrupt(*_: object) -> None:
      self.interrupted = True
      process.send_signal(signal.SIGINT)

    handlers = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
      yield
    finally:
      process.send_signal(signal.SIGINT)  # In case the block raised.
      if not self.interrupted:  # A second Ctrl-C must not cost the report.
        for number, handler in handlers.items():
          signal.signal(number, handler)
