"""Passes a group of IPUs from the process that reserves it to a test's own."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import select
import socket
import sys
import threading
from typing import Mapping

_POLL_SECONDS = 0.1

# In the test's process, until it has its IPUs.
_to_parent: socket.socket | None = None
_asking = threading.Lock()


class Child:
  """The process that runs a test, as its parent sees it.

  Attributes:
    id: Its process id.
    memory: The most bytes that it had used, when it asked for its IPUs.
  """

  def __init__(self, process_id: int, channel: socket.socket) -> None:
    self.id = process_id
    self.memory = 0
    self._channel = channel

  def asks(self) -> bool:
    """Waits until it asks for its IPUs or ends, and returns which."""
    # It may have ended, and left the channel open in a process of its own.
    while not select.select([self._channel], [], [], _POLL_SECONDS)[0]:
      if os.waitid(os.P_PID, self.id, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        return False
    request = self._channel.recv(64)
    self.memory = int(request or 0)
    return bool(request)

  def give(self, variables: Mapping[str, str]) -> None:
    """Lets it go on, with the variables that name its IPUs."""
    with contextlib.suppress(OSError):  # It has ended, as its status will show.
      self._channel.sendall(json.dumps(variables).encode() + b"\n")


def fork() -> Child | None:
  """Forks. It returns None in the child, which can then `take_ipus`."""
  global _to_parent
  to_child, to_parent = socket.socketpair()
  if process_id := os.fork():
    to_parent.close()
    return Child(process_id, to_child)
  to_child.close()
  _to_parent = to_parent
  return None


def is_pending() -> bool:
  """Returns whether this process has IPUs to take."""
  return _to_parent is not None


def take_ipus() -> None:
  """Waits for this test's IPUs and sets their variables, if it has yet to."""
  global _to_parent
  with _asking:
    if _to_parent is None:
      return
    with _to_parent, _to_parent.makefile("rb") as answers:
      kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
      _to_parent.sendall(b"%d\n" % (kibibytes * 1024))
      answer = answers.readline()
    _to_parent = None
    if not answer:  # The parent has gone. No test may catch this, and go on.
      sys.stdout.flush()
      os._exit(1)
    os.environ.update(json.loads(answer))
