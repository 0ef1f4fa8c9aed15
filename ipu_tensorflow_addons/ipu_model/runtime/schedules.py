"""Says which pipelines each of Poplar's schedules can run."""

from __future__ import annotations

import enum
from typing import Any, Sequence

from ipu_tensorflow_addons.ipu_model.runtime import errors, system

# With I/O tiles, this many more micro-batches are under way at once.
_OVERLAPPED_IO_STEPS = 2


class PipelineSchedule(enum.IntEnum):
  """The order in which a pipeline's stages take their micro-batches."""

  Grouped = 0
  Interleaved = 1
  Sequential = 2


class RecomputationMode(enum.Enum):
  """When a stage computes again the activations that it did not store."""

  Auto = 0
  RecomputeThenBackpropagate = 1
  RecomputeAndBackpropagateInterleaved = 2


_UNSUPPORTED = (
  (PipelineSchedule.Sequential, RecomputationMode.RecomputeThenBackpropagate),
  (
    PipelineSchedule.Interleaved,
    RecomputationMode.RecomputeAndBackpropagateInterleaved,
  ),
)


def check_mapping(
  schedule: PipelineSchedule,
  mapping: Sequence[Any],
  stages: int,
  is_training: bool,
) -> None:
  """Raises an error unless each stage has an IPU, or a list of them."""
  if stages < 2:
    raise ValueError(
      f"A pipeline needs at least two computational stages, but has {stages}."
    )
  if len(mapping) != stages:
    raise ValueError(
      f"Each stage must be mapped to an IPU, but there are {stages} stages and "
      f"device_mapping is {mapping}."
    )
  is_shared = any(mapping.count(ipu) > 1 for ipu in mapping)
  if schedule == PipelineSchedule.Interleaved and is_training and is_shared:
    raise NotImplementedError(
      "The pipelining schedule Interleaved does not support training with two "
      f"stages on one IPU, as in device_mapping={mapping}. Use Grouped."
    )


def phases(
  schedule: PipelineSchedule, mapping: Sequence[Any], is_training: bool
) -> int:
  """Returns how many micro-batches the schedule has under way at once."""
  ipus = [*mapping, *reversed(mapping)] if is_training else list(mapping)
  if schedule == PipelineSchedule.Grouped:
    return len(ipus)
  if schedule == PipelineSchedule.Sequential:
    return 1
  # A micro-batch starts at each offset that never needs an IPU which is busy.
  started: list[list[Any]] = []
  for offset in range(len(ipus)):
    rotated = ipus[offset:] + ipus[:offset]
    if all(a != b for other in started for a, b in zip(rotated, other)):
      started.append(rotated)
  return len(started)


def is_valid_depth(schedule: PipelineSchedule, length: int, depth: Any) -> Any:
  """Returns whether a group can have `depth` micro-batches.

  Args:
    schedule: The pipeline's.
    length: Its `phases`.
    depth: Their number. If it is a tensor, so is the result.
  """
  if _overlaps_io(schedule):
    return depth >= length + _OVERLAPPED_IO_STEPS
  return (depth >= length) & (depth % length < 1)


def check(
  schedule: PipelineSchedule,
  recomputation: RecomputationMode | None,
  length: int,
  depth: int | None,
) -> None:
  """Raises what Poplar's compiler would. A depth of None is not yet known."""
  if recomputation and (schedule, recomputation) in _UNSUPPORTED:
    raise errors.unimplemented(
      f"The {schedule.name} schedule does not support the recomputation mode "
      f"{recomputation.name}. Use RecomputationMode.Auto."
    )
  if depth is None or is_valid_depth(schedule, length, depth):
    return
  if _overlaps_io(schedule):
    rule = f"at least {length + _OVERLAPPED_IO_STEPS}, with I/O tiles"
  else:
    rule = f"a multiple of {length}, and at least {length}"
  raise errors.failed_precondition(
    f"The number of iterations of the pipeline must be {rule}, but it is "
    f"{depth}. That is the count of gradient accumulation or, in Keras's "
    "`evaluate` and `predict`, `steps_per_execution`."
  )


def _overlaps_io(schedule: PipelineSchedule) -> bool:
  has_io_tiles = system.option("io_tiles.place_ops_on_io_tiles")
  return bool(has_io_tiles) and schedule == PipelineSchedule.Grouped
