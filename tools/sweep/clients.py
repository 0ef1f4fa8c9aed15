"""Recovers the `bazel run` command that started the sweep.

The sweep starts Bazel again, and must give it the user's options. But Bazel's
client turns into the program that it runs, and tells it none of them. So each
build of the sweep runs this file as a script, while the client is still
waiting, to copy the client's command line out of /proc. The process keeps its
id, by which the sweep then finds the copy.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from pathlib import Path


def _name_and_parent(pid: int) -> tuple[str, int]:
  """Returns a name that no other process will have, and its parent's id."""
  stat = Path(f"/proc/{pid}/stat").read_bytes()
  # These are the fields after the program's name, which may hold spaces.
  fields = stat.rpartition(b")")[2].split()
  parent, start_time = int(fields[1]), int(fields[19])
  return f"{pid}-{start_time}", parent


def _running_clients(workspace: Path) -> dict[str, list[str]]:
  """Returns, by process, the commands in `workspace` that have a `run`."""
  commands = {}
  for process in Path("/proc").glob("[0-9]*"):
    with contextlib.suppress(OSError):  # It has ended, or is another user's.
      directory = Path(os.readlink(process / "cwd"))
      if workspace in (directory, *directory.parents):
        line = os.fsdecode((process / "cmdline").read_bytes())
        arguments = line.split("\0")[1:-1]
        if "run" in arguments:
          name, _ = _name_and_parent(int(process.name))
          commands[name] = [os.readlink(process / "exe"), *arguments]
  return commands


def record(workspace: Path, state: Path) -> None:
  """Saves each running client's command in `state`, and drops ended ones'."""
  for file in state.iterdir():
    pid = file.name.partition("-")[0]
    if not Path("/proc", pid).exists():
      file.unlink()
  for name, command in _running_clients(workspace).items():
    if not (state / name).exists():
      (state / name).touch(0o600)  # An option may hold a password.
      (state / name).write_text(json.dumps(command))


def recorded(state: Path) -> list[str]:
  """Returns the command that led to this process, or nothing if none did."""
  pid = os.getpid()
  with contextlib.suppress(OSError, ValueError):
    while pid:  # With --run_under or --batch, the client is an ancestor.
      name, pid = _name_and_parent(pid)
      if (state / name).exists():
        return list(json.loads((state / name).read_bytes()))
  return []


if __name__ == "__main__":
  record(Path(sys.argv[2]).resolve(), Path(sys.argv[1]))
