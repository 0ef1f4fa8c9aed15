"""The modelled IPUs, and what is being traced for them."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from typing import Any, Iterator

import tensorflow as tf


@dataclasses.dataclass
class State:
  """What configuration has set.

  Attributes:
    available_ipus: How many IPUs there are, if that is limited.
    on_pod: Whether the IPUs are those of the simulated pod.
    config: The configuration in force, if any.
    attachment: Its devices in the simulated pod.
    generation: Counts the changes after which programs are traced again.
    replicas: How many replicas the latest program has.
  """

  available_ipus: int | None = None
  on_pod: bool = False
  config: Any = None
  attachment: Any = None
  generation: int = 0
  replicas: int = 1


class _Tracing(threading.local):
  """Where the code being traced is to run."""

  device = "/device:IPU:0"
  compiling = False
  # The highest index given to `ipu_shard`.
  last_shard = 0
  # Above 0 while this many replicas, known to agree, are traced as one.
  identical_replicas = 0


state = State()
tracing = _Tracing()


@contextlib.contextmanager
def tracing_with(**values: Any) -> Iterator[None]:
  before = {name: getattr(tracing, name) for name in values}
  vars(tracing).update(values)
  try:
    yield
  finally:
    vars(tracing).update(before)


def device_sizes() -> list[int]:
  if state.attachment:
    return list(state.attachment.sizes)
  return (state.config and state.config.auto_select_ipus) or [1]


def ipus_in(device: str = "/device:IPU:0") -> int:
  counts = device_sizes()
  index = tf.DeviceSpec.from_string(device).device_index or 0
  if index >= len(counts):
    raise ValueError(
      f"{device} is not configured: auto_select_ipus is {counts}. Give it an "
      "entry for each device."
    )
  return counts[index]


def replicas_of(shards: int, device: str = "/device:IPU:0") -> int:
  """Returns how many replicas a program on this many IPUs gets."""
  each, ipus = 1 << (shards - 1).bit_length(), ipus_in(device)
  if ipus % each:
    raise ValueError(
      f"This program requires a multiple of {each} IPUs, but {device} has "
      f"{ipus}. Set auto_select_ipus to such a multiple."
    )
  return ipus // each


def only_compiles() -> bool:
  """Whether programs are compiled and not run, so that results are zero."""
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


def zeros_for(concrete: Any) -> Any:
  """Returns zeros in the form of a concrete function's results."""
  return tf.nest.map_structure(
    lambda y: (
      tf.zeros([n or 0 for n in y.shape], y.dtype) if hasattr(y, "shape") else y
    ),
    concrete.structured_outputs,
  )
