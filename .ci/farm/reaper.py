"""Usage: reaper.py LEADER. Ends LEADER's processes once stdin closes.

It goes by session and not by process group, because Bazel's test wrapper puts
the test in a group of its own.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time

_GRACE_SECONDS = 3


def _members(leader: int) -> list[int]:
  members = []
  for pid in filter(str.isdigit, os.listdir("/proc")):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
      state, _, _, session, *_ = stat.read().rpartition(b")")[2].split()
      if int(session) == leader and state != b"Z":
        members.append(int(pid))
  return members


def _send(pids: list[int], signal_number: int) -> None:
  for pid in pids:
    with contextlib.suppress(ProcessLookupError):
      os.kill(pid, signal_number)


def main() -> None:
  leader = int(sys.argv[1])
  sys.stdin.read()
  # PostgreSQL would leak shared memory if it were killed outright.
  _send(_members(leader), signal.SIGTERM)
  deadline = time.monotonic() + _GRACE_SECONDS
  while members := _members(leader):
    if time.monotonic() > deadline:
      _send(members, signal.SIGKILL)
    time.sleep(0.02)


if __name__ == "__main__":
  main()
