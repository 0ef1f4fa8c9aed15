"""Checks the arguments of `pipelining_ops.pipeline`, as the SDK does."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.ipu.ipu_infeed_queue import IPUInfeedQueue
from ipu_tensorflow_addons.ipu_model.ipu.ipu_outfeed_queue import (
  IPUOutfeedMode,
  IPUOutfeedQueue,
)
from ipu_tensorflow_addons.ipu_model.ipu.ops._pipeline_options import (
  OptimizerFunctionOutput,
  PipelineStageOptions,
)
from ipu_tensorflow_addons.ipu_model.runtime import accumulation, schedules
from ipu_tensorflow_addons.ipu_model.runtime.schedules import (
  PipelineSchedule,
  RecomputationMode,
)


@dataclasses.dataclass
class Arguments:
  """Those that change a value, with their defaults filled in once it is made.

  Attributes:
    stages: Each is a function, or a list of them that run side by side.
    mapping: The IPU of each, or a list of IPUs.
    count: `gradient_accumulation_count`.
    accumulates_captured_grads: `gradient_accumulation_for_captured_grads`.
    serialization: `batch_serialization_iterations`.

  The others have the names that `pipeline` gives them.
  """

  stages: Sequence[Any]
  mapping: Any
  count: Any
  serialization: int
  schedule: Any
  recomputation_mode: Any
  inputs: Nest
  infeed_queue: IPUInfeedQueue | None
  outfeed_queue: IPUOutfeedQueue | None
  optimizer_function: Callable[..., OptimizerFunctionOutput] | None
  reduction_method: Any
  gradient_accumulation_dtype: accumulation.AccumulatorDType
  accumulates_captured_grads: bool
  outfeed_loss: bool
  outfeed_mask: Sequence[bool] | None
  accumulate_outfeed: bool
  accumulate_outfeed_dtype: accumulation.AccumulatorDType
  name: str

  def __post_init__(self) -> None:
    self._check_count()
    self._check_schedule()
    self._check_stages()
    self._check_queues()

  @property
  def is_training(self) -> bool:
    return self.optimizer_function is not None

  def _check_count(self) -> None:
    if self.count is None:
      raise ValueError("gradient_accumulation_count must be specified.")
    is_number = isinstance(self.count, numbers.Integral)
    if is_number and not 0 <= self.count <= tf.int32.max:
      raise ValueError(
        "gradient_accumulation_count must be >= 0 and less than max int32, but "
        f"it is {self.count}."
      )
    self.count = int(self.count) if is_number else tf.cast(self.count, tf.int32)
    if not self.is_training:
      return
    self.reduction_method = accumulation.SUM.parse(self.reduction_method)
    if self.reduction_method != accumulation.SUM and self.serialization != 1:
      raise ValueError(
        "batch_serialization_iterations != 1 is only supported when "
        "reduction_method is SUM."
      )

  def _check_schedule(self) -> None:
    is_serialized = self.serialization > 1
    if self.schedule is None:
      self.schedule = PipelineSchedule[
        "Sequential" if is_serialized else "Grouped"
      ]
    if self.recomputation_mode is None:
      self.recomputation_mode = RecomputationMode.Auto
    for name, value, kind in (
      ("pipeline_schedule", self.schedule, PipelineSchedule),
      ("recomputation_mode", self.recomputation_mode, RecomputationMode),
    ):
      if not isinstance(value, kind):
        raise TypeError(
          f"The given {name} is not a member of the {kind.__name__} "
          "enumeration."
        )
    if is_serialized and self.schedule != PipelineSchedule.Sequential:
      raise NotImplementedError(
        "Batch serialization is only supported with the `Sequential` schedule."
      )

  def _check_stages(self) -> None:
    _check_sequence("computational_stages", self.stages)
    if self.mapping is None:
      is_serialized = self.serialization > 1
      self.mapping = [
        0 if is_serialized else i for i in range(len(self.stages))
      ]
    _check_sequence("device_mapping", self.mapping)
    self.mapping = list(self.mapping)
    schedules.check_mapping(
      self.schedule, self.mapping, len(self.stages), self.is_training
    )
    for index, (stage, ipus) in enumerate(zip(self.stages, self.mapping)):
      is_list = isinstance(stage, list)
      if is_list != isinstance(ipus, list) or (
        is_list and len(stage) != len(ipus)
      ):
        raise ValueError(
          f"Stage {index} and its entry of device_mapping must both be single, "
          "or lists of the same length."
        )
    if self.serialization > 1 and len(set(tf.nest.flatten(self.mapping))) > 1:
      raise NotImplementedError(
        "With batch serialization, all the stages need to be mapped to a "
        "single IPU."
      )

  def _check_queues(self) -> None:
    for name, queue, kind in (
      ("infeed_queue", self.infeed_queue, IPUInfeedQueue),
      ("outfeed_queue", self.outfeed_queue, IPUOutfeedQueue),
    ):
      if queue is not None and not isinstance(queue, kind):
        raise TypeError(f"{name} is not an instance of {kind.__name__}.")
    for name in ("outfeed_loss", "outfeed_mask"):
      if getattr(self, name) and not self.is_training:
        raise ValueError(f"An optimizer_function must be provided with {name}.")
    if self.outfeed_loss and self.outfeed_mask:
      raise ValueError("Only one of outfeed_loss and outfeed_mask can be set.")
    for name in ("outfeed_loss", "accumulate_outfeed"):
      if getattr(self, name) and self.outfeed_queue is None:
        raise ValueError(f"An outfeed_queue must be provided with {name}.")
    mode = self.outfeed_queue and self.outfeed_queue._outfeed_mode
    if self.accumulate_outfeed and mode != IPUOutfeedMode.ALL:
      raise ValueError(
        "To accumulate the outfeed, it must be in IPUOutfeedMode ALL."
      )


def check_stage_options(name: str, options: Any, count: int) -> None:
  """Raises an error unless there are options for each stage, or none at all."""
  if not options:
    return
  if not isinstance(options, (list, tuple)) or len(options) != count:
    raise ValueError(
      f"{name} must be a list or a tuple of PipelineStageOptions, of the same "
      f"length as the {count} computational stages."
    )
  for entry in tf.nest.flatten(options):
    if not isinstance(entry, PipelineStageOptions):
      raise TypeError(
        f"Expected {name} to be of type PipelineStageOptions, but got "
        f"{entry!r}."
      )


def _check_sequence(name: str, value: Any) -> None:
  if not isinstance(value, (list, tuple)):
    raise TypeError(f"{name} argument needs to be a list or a tuple.")
