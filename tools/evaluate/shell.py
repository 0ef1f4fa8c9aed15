"""Runs a cell's commands into one log, within limits of time and log size."""

from __future__ import annotations

import contextlib
import os
import select
import shlex
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import BinaryIO, Mapping, Sequence

from ipu_tensorflow_addons._support import processes

TIME_LIMIT, LOG_LIMIT = "time limit", "log limit"

_POLL_SECONDS = 0.1


class Stopped(Exception):
  """A command was killed. The message is `TIME_LIMIT` or `LOG_LIMIT`."""


class Interrupted(Exception):
  """The whole evaluation is ending."""


class Shell:
  """Runs commands one after another, under limits that they share.

  Args:
    log: Gets each command and its output.
    seconds: The time for all of the commands, from now.
    log_bytes: The most that they may print.
    interrupted: Once it is set, the running command is killed.
  """

  def __init__(
    self,
    log: BinaryIO,
    seconds: float,
    log_bytes: int,
    interrupted: threading.Event,
  ) -> None:
    self._log = log
    self._bytes_left = log_bytes
    self._interrupted = interrupted
    self._deadline = time.monotonic() + seconds

  def run(
    self,
    command: Sequence[str | Path],
    directory: Path,
    variables: Mapping[str, str],
  ) -> tuple[int, str]:
    """Runs a command, and returns its status and output.

    Whatever it leaves running is killed.

    Raises:
      Stopped: It reached a limit.
      Interrupted: The evaluation is ending.
    """
    self._log.write(os.fsencode(f"$ {shlex.join(map(str, command))}\n"))
    with subprocess.Popen(
      command,
      cwd=directory,
      env=variables,
      stdin=subprocess.DEVNULL,
      stdout=subprocess.PIPE,
      stderr=subprocess.STDOUT,
      start_new_session=True,
      preexec_fn=processes.end_with_parent(),
    ) as process:
      try:
        output = self._follow(process)
      finally:
        with contextlib.suppress(ProcessLookupError):
          os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output.decode(errors="replace")

  def _follow(self, process: subprocess.Popen) -> bytearray:
    """Copies a process's output to the log until it ends, and returns it."""
    assert process.stdout
    output = bytearray()
    while True:
      if self._interrupted.is_set():
        raise Interrupted
      if time.monotonic() > self._deadline:
        raise Stopped(TIME_LIMIT)
      has_ended = process.poll() is not None
      chunk = b""
      readable, _, _ = select.select([process.stdout], [], [], _POLL_SECONDS)
      if readable:
        chunk = os.read(process.stdout.fileno(), 2**16)
      self._log.write(chunk[: self._bytes_left])
      output += chunk
      self._bytes_left -= len(chunk)
      if self._bytes_left < 0:
        raise Stopped(LOG_LIMIT)
      if not chunk:
        if has_ended:
          return output
        with contextlib.suppress(subprocess.TimeoutExpired):
          process.wait(_POLL_SECONDS)
