"""Holds the configured IPUs, and where the code being traced is to run."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from typing import Any, Iterator

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime.attachment import Attachment

_FIRST_IPU = "/device:IPU:0"


@dataclasses.dataclass
class State:
  """What configuration has set.

  Attributes:
    available_ipus: How many IPUs there are, if that is limited.
    on_pod: Whether the IPUs are those of the simulated pod.
    config: The `IPUConfig` in force, if any.
    attachment: Its devices in the simulated pod.
    generation: Counts the changes after which programs are traced again.
    replicas: How many replicas the latest program has.
  """

  available_ipus: int | None = None
  on_pod: bool = False
  config: Any = None
  attachment: Attachment | None = None
  generation: int = 0
  replicas: int = 1


class _Tracing(threading.local):
  """Where the code that this thread is tracing is to run.

  Attributes:
    device: The TensorFlow device of the program.
    compiling: Whether the code is part of an IPU program.
    last_shard: The highest index that it has given to `ipu_shard`.
    identical_replicas: Above 0 while this many replicas, which are known to
      hold the same values, are traced as one.
  """

  device = _FIRST_IPU
  compiling = False
  last_shard = 0
  identical_replicas = 0


state = State()
tracing = _Tracing()


@contextlib.contextmanager
def tracing_with(**values: Any) -> Iterator[None]:
  """Sets some attributes of `tracing`, until the scope is left."""
  before = {name: getattr(tracing, name) for name in values}
  vars(tracing).update(values)
  try:
    yield
  finally:
    vars(tracing).update(before)


def device_sizes() -> list[int]:
  """Returns the number of IPUs in each of TensorFlow's IPU devices."""
  if state.attachment:
    return list(state.attachment.sizes)
  if state.config and state.config.auto_select_ipus:
    return state.config.auto_select_ipus
  return [1]


def ipus_in(device: str = _FIRST_IPU) -> int:
  """Returns the number of IPUs in one of TensorFlow's devices."""
  counts = device_sizes()
  index = tf.DeviceSpec.from_string(device).device_index or 0
  if index >= len(counts):
    raise ValueError(
      f"{device} is not configured: auto_select_ipus is {counts}. Give it an "
      "entry for each device."
    )
  return counts[index]


def replicas_of(shards: int, device: str = _FIRST_IPU) -> int:
  """Returns how many replicas of a program on `shards` IPUs fit a device."""
  # A replica takes the next power of two.
  ipus_per_replica = 2 ** (shards - 1).bit_length()
  ipus = ipus_in(device)
  if ipus % ipus_per_replica:
    raise ValueError(
      f"This program requires a multiple of {ipus_per_replica} IPUs, but "
      f"{device} has {ipus}. Set auto_select_ipus to such a multiple."
    )
  return ipus // ipus_per_replica


def only_compiles() -> bool:
  """Returns whether programs are compiled and not run, so results are zero.

  Call it just before a program would run. It also refuses a configuration under
  which none can, and waits for the simulated pod's IPUs if they are on demand.
  """
  connection = state.config and state.config.device_connection.type.name
  if connection == "NEVER":
    raise tf.errors.FailedPreconditionError(
      None,
      None,
      "A program cannot run while device_connection.type is NEVER. Use ALWAYS, "
      "or PRE_COMPILE to compile it only.",
    )
  if connection == "PRE_COMPILE":
    return True
  if state.on_pod:
    if not state.attachment:
      raise tf.errors.InvalidArgumentError(
        None, None, "No IPU is configured. Call configure_ipu_system first."
      )
    state.attachment.attach()
  return False


def deliver(results: Nest) -> Nest:
  """Returns a program's results, as the simulated pod's IPUs give them."""
  return state.attachment.deliver(results) if state.attachment else results
