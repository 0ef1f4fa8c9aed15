"""Gives a run's instances a name for MPI that no other run has.

An instance asks its launcher for the run's name, in the text protocol PMI, and
MPICH 5 derives from it the name of a file in /dev/shm. `mpiexec.gforker` names
a run after its own process id. Ids repeat, above all in sandboxes and
containers, and two runs of one name read each other's messages.
"""

from __future__ import annotations

import contextlib
import os
import socket
import threading

_DESCRIPTOR = "PMI_FD"


class Relay:
  """Carries the lines between an instance and its launcher, renaming the run.

  Attributes:
    variables: The environment that connects the instance to this relay.
    has_left: Whether the instance has told the launcher that it is done.
  """

  def __init__(self, run_name: str):
    self._launcher = socket.socket(fileno=int(os.environ[_DESCRIPTOR]))
    self._launcher.set_inheritable(False)
    self._instance, self._inherited = socket.socketpair()
    self._inherited.set_inheritable(True)
    self._names = (f"kvs_{os.getppid()}_".encode(), f"kvs_{run_name}_".encode())
    self.variables = {_DESCRIPTOR: str(self._inherited.fileno())}
    self.has_left = False

  def start(self) -> None:
    """Begins to carry lines, once the instance has been started."""
    self._inherited.close()
    launchers_name, our_name = self._names
    for route in (
      (self._launcher, self._instance, launchers_name, our_name),
      (self._instance, self._launcher, our_name, launchers_name),
    ):
      threading.Thread(target=self._carry, args=route, daemon=True).start()

  def _carry(
    self, source: socket.socket, sink: socket.socket, old: bytes, new: bytes
  ) -> None:
    # If either end is gone, the run is being stopped.
    with contextlib.suppress(ConnectionError), source.makefile("rb") as lines:
      for line in lines:
        if line.startswith(b"cmd=finalize"):
          self.has_left = True
        sink.sendall(line.replace(old, new))
