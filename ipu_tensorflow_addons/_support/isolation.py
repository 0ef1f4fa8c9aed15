"""Calls functions in another process, so that a crash is only a result.

A request is a line of JSON on the child's stdin. The reply is a line of JSON on
a pipe of its own, so that nothing the function prints can be taken for one.
"""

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

_CHILD_PROGRAM = f"""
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
  """Says how a process ended, given its `returncode`."""
  if status >= 0:
    return f"exited with status {status}"
  return f"died of signal {-status} ({signal.strsignal(-status)})"


class Worker:
  """A child Python with our `sys.path`, which starts again after a crash.

  It starts at the first call, and ends with the `with` block.

  Args:
    seconds: The time limit of each call.
  """

  def __init__(self, seconds: float) -> None:
    self._seconds = seconds
    self._process: subprocess.Popen | None = None
    self._resources = contextlib.ExitStack()

  def __enter__(self) -> Worker:
    return self

  def __exit__(self, *exception: object) -> None:
    self._stop()

  def call(self, module: str, function: str, *arguments: Any) -> Any:
    """Returns `module.function(*arguments)`, as computed in the child.

    The arguments and the result must be values that JSON can hold.

    Raises:
      Failure: The function raised, crashed or ran out of time.
    """
    process = self._process or self._start()
    assert process.stdin
    self._log.truncate(0)
    with contextlib.suppress(BrokenPipeError):  # There will be no reply.
      request = json.dumps([module, function, arguments]).encode()
      process.stdin.write(request + b"\n")
      process.stdin.flush()
    readable, _, _ = select.select([self._replies], [], [], self._seconds)
    if not readable:
      raise self._give_up(f"It did not finish in {self._seconds:g} s.")
    line = self._replies.readline()
    if not line.endswith(b"\n"):
      raise self._give_up(f"The process {describe_end(process.wait())}.")
    reply = json.loads(line)
    if "error" in reply:
      raise Failure(reply["error"], reply["traceback"])
    return reply["result"]

  def _start(self) -> subprocess.Popen:
    self._log: IO[bytes] = self._resources.enter_context(
      tempfile.TemporaryFile("a+b")  # noqa: SIM115
    )
    read_end, write_end = os.pipe()
    self._replies = self._resources.enter_context(os.fdopen(read_end, "rb"))
    path = json.dumps(list(map(str, sys.path)))
    self._process = subprocess.Popen(
      [sys.executable, "-u", "-c", _CHILD_PROGRAM, path, str(write_end)],
      stdin=subprocess.PIPE,
      stdout=self._log,
      stderr=self._log,
      pass_fds=[write_end],
    )
    os.close(write_end)
    return self._process

  def _give_up(self, reason: str) -> Failure:
    """Ends the child, and returns a failure with the end of its log."""
    size = self._log.seek(0, os.SEEK_END)
    self._log.seek(max(0, size - _LOG_BYTES))
    log = self._log.read().decode(errors="replace").strip()
    self._stop()
    return Failure(reason, log)

  def _stop(self) -> None:
    if self._process:
      with contextlib.suppress(BrokenPipeError), self._process:
        self._process.kill()
    self._process = None
    self._resources.close()


def serve(reply_descriptor: int) -> None:
  """Answers a `Worker`'s requests until stdin closes. It runs in the child."""
  gc.set_threshold(GC_THRESHOLD)
  os.set_inheritable(reply_descriptor, False)
  with os.fdopen(reply_descriptor, "w") as replies:
    for line in sys.stdin:
      module, function, arguments = json.loads(line)
      try:
        call = getattr(importlib.import_module(module), function)
        reply = {"result": call(*arguments)}
      except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip()}"
        reply = {"error": reason, "traceback": traceback.format_exc()}
      print(json.dumps(reply), file=replies, flush=True)
