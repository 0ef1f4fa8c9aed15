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
  """A command was killed, for the limit that this names."""


class Interrupted(Exception):
  """The whole evaluation is ending."""


class Shell:
  def __init__(
    self,
    log: BinaryIO,
    seconds: float,
    log_bytes: int,
    interrupted: threading.Event,
  ) -> None:
    self._log, self._room, self._interrupted = log, log_bytes, interrupted
    self._deadline = time.monotonic() + seconds

  def run(
    self,
    command: Sequence[str | Path],
    directory: Path,
    variables: Mapping[str, str],
  ) -> tuple[int, str]:
    """Returns a command's status and output. No child outlives it."""
    self._log.write(os.fsencode(f"$ {shlex.join(map(str, command))}\n"))
    output = bytearray()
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
        self._follow(process, output)
      finally:
        with contextlib.suppress(ProcessLookupError):
          os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output.decode(errors="replace")

  def _follow(self, process: subprocess.Popen, output: bytearray) -> None:
    assert process.stdout
    while True:
      if self._interrupted.is_set():
        raise Interrupted
      if time.monotonic() > self._deadline:
        raise Stopped(TIME_LIMIT)
      has_ended = process.poll() is not None
      chunk = b""
      if select.select([process.stdout], [], [], _POLL_SECONDS)[0]:
        chunk = os.read(process.stdout.fileno(), 2**16)
      self._log.write(chunk[: self._room])
      output += chunk
      self._room -= len(chunk)
      if self._room < 0:
        raise Stopped(LOG_LIMIT)
      if not chunk:
        if has_ended:
          return
        with contextlib.suppress(subprocess.TimeoutExpired):
          process.wait(_POLL_SECONDS)
