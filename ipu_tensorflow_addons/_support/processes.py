"""Keeps child processes from outliving the command that started them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
from pathlib import Path
from typing import Callable, Iterator

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36

_libc = ctypes.CDLL(None)


def end_with_parent() -> Callable[[], None]:
  """Returns a `preexec_fn` that has Linux end the child when its parent ends.

  The child gets SIGTERM even if the parent is killed with SIGKILL, and so can
  clean up nothing itself. The parent is the thread that starts the child.
  """
  return functools.partial(end_with, os.getpid())


def end_with(parent: int) -> None:
  """Has Linux send this process SIGTERM when its parent, of this id, ends."""
  _libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
  if os.getppid() != parent:  # It ended before we could ask.
    os._exit(1)


def wait(child: int) -> int:
  """Waits for a forked child, and returns its status as `subprocess` would."""
  _, status = os.waitpid(child, 0)
  if os.WIFSIGNALED(status):
    return -os.WTERMSIG(status)
  return os.WEXITSTATUS(status)


@contextlib.contextmanager
def ending_descendants() -> Iterator[None]:
  """Kills whatever the block has started and left running, however indirectly.

  Linux hands an orphan to this process in place of `init`, so each descendant
  becomes a child once its own parent has ended.
  """
  _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)
  try:
    yield
  finally:
    with contextlib.suppress(ChildProcessError):  # There are none left.
      while True:
        if not os.waitpid(-1, os.WNOHANG)[0]:
          for child in _children():
            os.kill(child, signal.SIGKILL)
          os.wait()


def _children() -> Iterator[int]:
  """Yields the ids of this process's children."""
  for stat in Path("/proc").glob("[0-9]*/stat"):
    with contextlib.suppress(OSError):  # It has ended.
      # These are the fields after the program's name, which may hold spaces.
      fields = stat.read_bytes().rpartition(b")")[2].split()
      if int(fields[1]) == os.getpid():
        yield int(stat.parent.name)
