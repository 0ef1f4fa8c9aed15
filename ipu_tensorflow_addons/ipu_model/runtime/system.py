"""Holds the configured IPUs, and where the code being traced is to run."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from typing import Any, Iterator

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime.attachment import Attachment

FIRST_IPU = "/device:IPU:0"


@dataclasses.dataclass
class State:
  """What configuration has set.

  Attributes:
    available_ipus: How many IPUs there are, if that is limited.
    on_pod: Whether the IPUs are those of the simulated pod.
    config: The `IPUConfig` in force, if any.
    attachment: Its devices in the simulated pod.
    options: Those of `config`, as its `to_dict` gives them.
    generation: Counts the changes after which programs are compiled again.
    replicas: How many replicas the latest program has.
    seed: That of `reset_ipu_seed`, if it has been called.
    streams: How many random operations have been seeded since then.
    has_identical_replicas: Whether all replicas draw the same numbers.
  """

  available_ipus: int | None = None
  on_pod: bool = False
  config: Any = None
  attachment: Attachment | None = None
  options: dict[str, Any] = dataclasses.field(default_factory=dict)
  generation: int = 0
  replicas: int = 1
  seed: int | None = None
  streams: int = 0
  has_identical_replicas: bool = False

  def reseed(self, seed: int | None, are_identical: bool = False) -> None:
    """Starts the random numbers of every program afresh."""
    self.seed, self.streams = seed, 0
    self.has_identical_replicas = are_identical
    self.generation += 1


class _Tracing(threading.local):
  """Where the code that this thread is tracing is to run.

  Attributes:
    compiling: Whether the code is part of an IPU program.
    takes_eager_scope: Whether it is placed by an eager scope that is open. A
      dataset's function is not, nor is a trace that can be called elsewhere.
    placed_on: The IPU device of the last operation that was put on one.
  """

  compiling = False
  takes_eager_scope = False
  placed_on: str | None = None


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


def option(name: str) -> Any:
  """Returns an option by its dotted name, or None if nothing is configured."""
  return state.options.get(name)


def instance() -> tuple[int, int]:
  """Returns this process's index among those configured, and their number."""
  prefix = "experimental.multi_replica_distribution.process_"
  return option(f"{prefix}index") or 0, option(f"{prefix}count") or 1


def device_sizes() -> list[int]:
  """Returns the number of IPUs in each of TensorFlow's IPU devices."""
  if state.attachment:
    return list(state.attachment.sizes)
  if state.config and state.config.auto_select_ipus:
    return state.config.auto_select_ipus
  return [1]


def ipus_in(device: str = FIRST_IPU) -> int:
  """Returns the number of IPUs in one of TensorFlow's devices."""
  counts = device_sizes()
  index = tf.DeviceSpec.from_string(device).device_index or 0
  if index >= len(counts):
    raise ValueError(
      f"{device} is not configured: auto_select_ipus is {counts}. Give it an "
      "entry for each device."
    )
  return counts[index]


def ipus_per_replica(shards: int) -> int:
  """Returns how many IPUs a program on `shards` takes: a power of two."""
  return 2 ** (shards - 1).bit_length()


def restricted_connection() -> str | None:
  """Returns the type of connection, if no program runs under it."""
  name = state.config and state.config.device_connection.type.name
  return name if name in ("NEVER", "PRE_COMPILE") else None


def only_compiles() -> bool:
  """Returns whether programs are compiled and not run, so results are zero.

  Call it just before a program would run. It also refuses a configuration under
  which none can, and waits for the simulated pod's IPUs if they are on demand.
  """
  connection = restricted_connection()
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
