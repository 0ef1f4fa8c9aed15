"""`popdist`: tells a program which of a run's instances it is."""

from __future__ import annotations

from typing import Any, Callable, Collection

from ipu_tensorflow_addons.sdk import instances as _instances

_is_initialized = False


def init(*args: Any, **kwargs: Any) -> None:
  """Starts communication, which in the model waits for its first use."""
  global _is_initialized
  _is_initialized = True


def finalizeBackend() -> None:
  global _is_initialized
  _is_initialized = False


def isBackendInitialized() -> bool:
  return _is_initialized


def synchronize(*args: Any, **kwargs: Any) -> None:
  """Waits until every instance has called this."""
  _instances.all_gather(None, "a barrier")


def execute_on_instances(
  instances: Collection[int],
  function: Callable[..., Any],
  *args: Any,
  **kwargs: Any,
) -> Any:
  """Calls `function` if this process is among `instances`."""
  return function(*args, **kwargs) if getInstanceIndex() in instances else None


def isPopdistEnvSet() -> bool:
  return _instances.is_launched()


def isUniformReplicasPerInstance() -> bool:
  return True


def getInstanceIndex() -> int:
  return _instances.current().rank


def getLocalInstanceIndex() -> int:
  return _instances.current().local_rank


getDeviceId = getLocalInstanceIndex  # Each instance has one device.


def getReplicaIndexOffset() -> int:
  return getInstanceIndex() * getNumLocalReplicas()


def getNumInstances() -> int:
  return _instances.current().size


def getNumIpusPerReplica() -> int:
  return _instances.current().ipus_per_replica


def getNumLocalReplicas() -> int:
  return _instances.current().replicas


def getNumTotalReplicas() -> int:
  return getNumInstances() * getNumLocalReplicas()
