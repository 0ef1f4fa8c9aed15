"""`popdist`, as it answers in one process that `poprun` did not start."""

from __future__ import annotations

from typing import Any, Callable, Collection


def init(*args: Any, **kwargs: Any) -> None:
  """Does nothing, as there are no other processes to connect to."""


def synchronize(*args: Any, **kwargs: Any) -> None:
  """Does nothing, as there are no other processes to wait for."""


def execute_on_instances(
  instances: Collection[int],
  function: Callable[..., Any],
  *args: Any,
  **kwargs: Any,
) -> Any:
  """Calls `function` if this process, instance 0, is among `instances`."""
  return function(*args, **kwargs) if 0 in instances else None


def isPopdistEnvSet() -> bool:
  return False


def isBackendInitialized() -> bool:
  return False


def isUniformReplicasPerInstance() -> bool:
  return True


def getInstanceIndex() -> int:
  return 0


def getLocalInstanceIndex() -> int:
  return 0


def getReplicaIndexOffset() -> int:
  return 0


def getNumInstances() -> int:
  return 1


def getNumIpusPerReplica() -> int:
  return 1


def getNumLocalReplicas() -> int:
  return 1


def getNumTotalReplicas() -> int:
  return 1
