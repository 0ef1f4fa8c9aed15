"""Keeps a child process from outliving the command that started it."""

from __future__ import annotations

import ctypes
import os
import signal
from typing import Callable

_PR_SET_PDEATHSIG = 1


def end_with_parent() -> Callable[[], None]:
  """Returns a `preexec_fn` that has Linux end the child when its parent ends.

  The child gets SIGTERM even if the parent is killed with SIGKILL, and so can
  clean up nothing itself. The parent is the thread that starts the child.
  """
  parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

  def ask_for_signal() -> None:
    prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
    if os.getppid() != parent:  # It ended before we could ask.
      os._exit(1)

  return ask_for_signal
