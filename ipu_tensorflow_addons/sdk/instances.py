"""Tells a process which instance of a run it is, and exchanges their values.

`poprun` starts several instances of a program, and `ipu-addons run` stands in
for it. Both exchange through MPI. TensorFlow's collectives would need its gRPC
server, which listens on every interface even if it is given a local address.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from pathlib import Path
from typing import Any, Iterator, NamedTuple

_TOTAL_REPLICAS = "POPDIST_NUM_TOTAL_REPLICAS"
_LOCAL_REPLICAS = "POPDIST_NUM_LOCAL_REPLICAS"
_IPUS_PER_REPLICA = "POPDIST_NUM_IPUS_PER_REPLICA"
_LOCAL_INDEX = "POPDIST_LOCAL_INSTANCE_INDEX"
_FIRST_REPLICA = "POPDIST_REPLICA_INDEX_OFFSET"
_THE_END = "the end of the program"
_POLL_SECONDS = 0.0005

_lock = threading.Lock()
# MPI's communicator, while this process is joined to the other instances.
_world: Any = None


class Instance(NamedTuple):
  """One of the processes that share a run's replicas.

  Attributes:
    rank: Its index.
    size: How many instances there are.
    replicas: How many of the replicas each drives.
    ipus_per_replica: How many IPUs a replica has.
    local_rank: Its index among those on its host.
  """

  rank: int = 0
  size: int = 1
  replicas: int = 1
  ipus_per_replica: int = 1
  local_rank: int = 0

  def variables(self) -> dict[str, str]:
    """Returns the environment that `poprun` would give it."""
    values = {
      _TOTAL_REPLICAS: self.size * self.replicas,
      _LOCAL_REPLICAS: self.replicas,
      _IPUS_PER_REPLICA: self.ipus_per_replica,
      _LOCAL_INDEX: self.local_rank,
      _FIRST_REPLICA: self.rank * self.replicas,
      "POPDIST_UNIFORM_REPLICAS_PER_INSTANCE": 1,
    }
    return {name: str(value) for name, value in values.items()}


def is_launched() -> bool:
  return _TOTAL_REPLICAS in os.environ


def current() -> Instance:
  """Returns this process's instance: the only one, unless it was launched."""
  total, local, ipus = (
    int(os.environ.get(name, 1))
    for name in (_TOTAL_REPLICAS, _LOCAL_REPLICAS, _IPUS_PER_REPLICA)
  )
  first_replica, local_rank = (
    int(os.environ.get(name, 0)) for name in (_FIRST_REPLICA, _LOCAL_INDEX)
  )
  return Instance(
    first_replica // local, total // local, local, ipus, local_rank
  )


@contextlib.contextmanager
def joined() -> Iterator[None]:
  """Joins the other instances for as long as a program runs.

  A program that ends well waits for the others. One that fails leaves at once,
  since they may be waiting for it.
  """
  global _world
  import mpi4py

  mpi4py.rc.finalize = False
  from mpi4py import MPI

  _world = MPI.COMM_WORLD.Dup()  # The program may use MPI too.
  _unlink_shared_memory()
  process = os.getpid()
  try:
    yield
  except SystemExit as ending:
    if ending.code not in (None, 0):
      raise
  # A forked child ends here too, but it is no instance.
  if os.getpid() == process and not MPI.Is_finalized():
    # Each exchange that another still tries gets the same answer.
    while {kind for kind, _ in _exchange(_THE_END, None)} != {_THE_END}:
      pass
    _world = None
    MPI.Finalize()


def _unlink_shared_memory() -> None:
  """Has MPICH's files in /dev/shm end with the run, however that ends.

  MPICH 5 removes them only after a run that ends well. Every instance has
  opened them by now.
  """
  mappings = Path("/proc/self/maps").read_bytes()
  for path in re.findall(rb"/dev/shm/mpich_\w+", mappings):
    with contextlib.suppress(FileNotFoundError):
      os.unlink(path)


def all_gather(value: Any, kind: str) -> list[Any]:
  """Returns every instance's value, once each has called this.

  Args:
    value: This one's.
    kind: Describes the exchange. Every instance must give the same.

  Raises:
    RuntimeError: Another has ended, or is at another kind of exchange.
  """
  if current().size == 1:
    return [value]
  if _world is None:
    raise RuntimeError(
      "The POPDIST_ variables name several instances, but this process is not "
      "one of them. Start the program with `ipu-addons run --instances`."
    )
  kinds, values = zip(*_exchange(kind, value))
  if _THE_END in kinds:
    raise RuntimeError(
      f"Another instance has ended before this exchange: {kind}."
    )
  if len(set(kinds)) > 1:
    raise RuntimeError(
      f"The instances are at different exchanges: {list(kinds)}. Each must "
      "make the same ones, in the same order."
    )
  return list(values)


def _exchange(kind: str, value: Any) -> list[tuple[str, Any]]:
  """Waits asleep for the others, since MPI would spin on a core they need."""
  with _lock:
    arrival = _world.Ibarrier()
    while not arrival.Test():
      time.sleep(_POLL_SECONDS)
    return _world.allgather((kind, value))
