"""Calls functions in another process, so that a crash is only a result."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import traceback
from typing import IO, Any

_START = f"""
import json, sys
sys.path[:] = json.loads(sys.argv[1])
import {__name__} as isolation
isolation.serve(int(sys.argv[2]))
"""
_LOG_BYTES = 4000
# Importing TensorFlow and tracing make millions of objects that stay, which
# Python by default would search for garbage again and again.
GC_THRESHOLD = 100_000


class Failure(Exception):
  """The function raised an exception, or did not return.

  Attributes:
    log: The traceback, or the end of what the process printed.
  """

  def __init__(self, reason: str, log: str) -> None:
    super().__init__(reason)
    self.log = log


def describe_end(status: int) -> str:
  if status >= 0:
    return f"exited with status {status}"
  return f"died of signal {-status} ({signal.strsignal(-status)})"


class Worker:
  """A Python with this one's modules, which starts again after a crash."""

  def __init__(self, seconds: float) -> None:
    self._seconds = seconds
    self._process: subprocess.Popen | None = None
    self._resources = contextlib.ExitStack()

  def __enter__(self) -> Worker:
    return self

  def __exit__(self, *_: Any) -> None:
    self._stop()

  def call(self, module: str, function: str, *arguments: Any) -> Any:
    """Returns `module.function(*arguments)`. JSON carries both ways."""
    process = self._process or self._start()
    assert process.stdin
    self._log.truncate(0)
    with contextlib.suppress(BrokenPipeError):  # There will be no reply.
      request = json.dumps([module, function, arguments]).encode()
      process.stdin.write(request + b"\n")
      process.stdin.flush()
    if not select.select([self._replies], [], [], self._seconds)[0]:
      raise self._lost(f"It did not finish in {self._seconds:g} s.")
    line = self._replies.readline()
    if not line.endswith(b"\n"):
      raise self._lost(f"The process {describe_end(process.wait())}.")
    reply = json.loads(line)
    if "error" in reply:
      raise Failure(reply["error"], reply["traceback"])
    return reply["result"]

  def _start(self) -> subprocess.Popen:
    keep = self._resources.enter_context
    self._log: IO[bytes] = keep(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
    reading, writing = os.pipe()
    self._replies = keep(os.fdopen(reading, "rb"))
    path = json.dumps(list(map(str, sys.path)))
    self._process = subprocess.Popen(
      [sys.executable, "-u", "-c", _START, path, str(writing)],
      stdin=subprocess.PIPE,
      stdout=self._log,
      stderr=self._log,
      pass_fds=[writing],
    )
    os.close(writing)
    return self._process

  def _lost(self, reason: str) -> Failure:
    self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_BYTES))
    log = self._log.read().decode(errors="replace").strip()
    self._stop()
    return Failure(reason, log)

  def _stop(self) -> None:
    if self._process:
      with contextlib.suppress(BrokenPipeError), self._process:
        self._process.kill()
    self._process = None
    self._resources.close()


def serve(channel: int) -> None:
  gc.set_threshold(GC_THRESHOLD)
  os.set_inheritable(channel, False)
  with os.fdopen(channel, "w") as replies:
    for line in sys.stdin:
      module, function, arguments = json.loads(line)
      try:
        call = getattr(importlib.import_module(module), function)
        reply = {"result": call(*arguments)}
      except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip()}"
        reply = {"error": reason, "traceback": traceback.format_exc()}
      print(json.dumps(reply), file=replies, flush=True)
