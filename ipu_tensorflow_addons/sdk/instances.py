"""Tells a process which instance of a run it is, and exchanges their values.

`poprun` starts several instances of a program, and `ipu-addons run` stands in
for it. That launcher is also the hub of each exchange. The connections are
pipes of `multiprocessing`'s, which the instances inherit, so nothing listens
anywhere.
TensorFlow's collectives would need its gRPC server, which listens on every
interface, even if it is given a local address.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import threading
import time
from multiprocessing import connection
from typing import Any, NamedTuple, Sequence

# The descriptor of an instance's connection to the hub.
HUB = "IPU_ADDONS_HUB"
_TOTAL_REPLICAS = "POPDIST_NUM_TOTAL_REPLICAS"
_LOCAL_REPLICAS = "POPDIST_NUM_LOCAL_REPLICAS"
_IPUS_PER_REPLICA = "POPDIST_NUM_IPUS_PER_REPLICA"
_INDEX = "POPDIST_LOCAL_INSTANCE_INDEX"
# One that has failed gets this long to be seen first, before the others fail
# too.
_SECONDS_TO_EXIT = 2

_lock = threading.Lock()


class Instance(NamedTuple):
  """One of the processes that share a run's replicas.

  Attributes:
    rank: Its index.
    size: How many instances there are.
    replicas: How many of the replicas each drives.
    ipus_per_replica: How many IPUs a replica has.
  """

  rank: int = 0
  size: int = 1
  replicas: int = 1
  ipus_per_replica: int = 1

  def variables(self) -> dict[str, str]:
    """Returns the environment that `poprun` would give it."""
    values = {
      _TOTAL_REPLICAS: self.size * self.replicas,
      _LOCAL_REPLICAS: self.replicas,
      _IPUS_PER_REPLICA: self.ipus_per_replica,
      _INDEX: self.rank,
      "POPDIST_REPLICA_INDEX_OFFSET": self.rank * self.replicas,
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
  return Instance(int(os.environ.get(_INDEX, 0)), total // local, local, ipus)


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
  with _lock:
    try:
      _hub().send((kind, value))
      kinds, values = zip(*map(pickle.loads, _hub().recv()))
    except (EOFError, OSError):
      raise RuntimeError(
        f"Another instance has ended before this exchange: {kind}."
      ) from None
  if len(set(kinds)) > 1:
    raise RuntimeError(
      f"The instances are at different exchanges: {list(kinds)}. Each must "
      "make the same ones, in the same order."
    )
  return list(values)


def start_hub(size: int) -> list[connection.Connection]:
  """Serves some instances' exchanges, and returns the end for each to inherit.

  Close those once the instances have started, so that it sees when one ends.
  """
  members, ends = zip(*(connection.Pipe() for _ in range(size)))
  threading.Thread(target=_serve, args=[members], daemon=True).start()
  return list(ends)


def _serve(members: Sequence[connection.Connection]) -> None:
  """Passes each round's values to all, and hangs up once one has gone."""
  with contextlib.suppress(EOFError, OSError):
    while True:
      values = [member.recv_bytes() for member in members]
      for member in members:
        member.send(values)
  time.sleep(_SECONDS_TO_EXIT)
  for member in members:
    member.close()


@functools.lru_cache(maxsize=None)
def _hub() -> connection.Connection:
  if HUB not in os.environ:
    raise RuntimeError(
      "The POPDIST_ variables name several instances, but nothing joins them. "
      "Start the program with `ipu-addons run --instances`."
    )
  return connection.Connection(int(os.environ[HUB]))
