"""Works out how a model runs on the IPUs, and refuses what they would."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from typing import Any, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.compat import stages as stage_checks
from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.ipu.ops.pipelining_ops import (
  PipelineSchedule,
)
from ipu_tensorflow_addons.ipu_model.keras import assignments, layer_calls
from ipu_tensorflow_addons.ipu_model.keras.settings import Settings
from ipu_tensorflow_addons.ipu_model.runtime import accumulation, system


@dataclasses.dataclass(frozen=True)
class Plan:
  """How one call of fit ("train"), evaluate ("test") or predict runs.

  Attributes:
    mode: Which of the three it is.
    replicas: How many replicas there are.
    steps: How many batches each replica takes.
    steps_per_execution: How many of those it takes between callbacks.
    group: How many of those make one update, or one average of the logs.
    reduction: How a group's gradients are combined.
    accumulator_dtype: In which they are combined.
    metric_reduction: The name of how the replicas' results are combined.
    averages_logs: Whether the logs are the mean of a group's.
    asynchronous: Whether callbacks see every step of every replica.
    calls: Each call of a layer, with its stage, if the model is pipelined.
  """

  mode: str
  replicas: int
  steps: int = dataclasses.field(compare=False)
  steps_per_execution: int
  group: int
  reduction: accumulation.GradientAccumulationReductionMethod
  accumulator_dtype: Any
  metric_reduction: str
  averages_logs: bool
  asynchronous: bool
  calls: tuple[stage_checks.StagedCall, ...]


def make(
  model: Any, options: Settings, mode: str, inputs: Any, batches: int
) -> Plan:
  """Returns the plan for this many batches, whose x has the specs `inputs`."""
  calls = _pipelined_calls(model, inputs, mode)
  stages = len({call.stage for call in calls})
  _check_overrides(model, bool(stages))
  mapping = _device_mapping(options, stages) if stages else [0]
  replicas = system.replicas_of(max(mapping) + 1, options.strategy.ipu_device)

  steps = _steps_per_replica(batches, replicas)
  per_execution = _steps_per_execution(options.steps_per_execution, steps)
  averages_logs = bool(
    stages and options.accumulate_outfeed and mode != "predict"
  )
  if mode == "train":
    group = _accumulation_steps(model, options, bool(stages), per_execution)
  else:
    group = per_execution if averages_logs else 1
  if stages:
    _check_schedule(
      options, mapping, mode, group if mode == "train" else per_execution
    )
    _check_variables(calls, mapping)
  return Plan(
    mode,
    replicas,
    steps,
    per_execution,
    group,
    options.reduction,
    options.pipelining.get("gradient_accumulation_dtype")
    if stages
    else options.accumulation.get("dtype"),
    "NONE" if stages else options.metric_reduction.name,
    averages_logs,
    options.asynchronous,
    calls,
  )


def check_single_batch(
  model: Any, options: Settings, mode: str, inputs: Any
) -> None:
  """Refuses `train_on_batch` and its like where they would be wrong.

  They are Keras's own, so know nothing of replicas, accumulation or stages.
  """
  key = (copy.deepcopy(options.stages), inputs)
  checked, calls = options.programs.get(f"{mode}_on_batch", (None, ()))
  if checked != key:
    calls = _pipelined_calls(model, inputs, mode)
    if calls:
      stage_checks.refuse_lost_masks(model, calls, inputs, mode)
    options.programs[f"{mode}_on_batch"] = key, calls
  if mode == "train" and (
    calls
    or (options.accumulation_steps or 1) > 1
    or system.ipus_in(options.strategy.ipu_device) > 1
  ):
    raise NotImplementedError(
      "The IPU model does not model train_on_batch with replicas, gradient "
      "accumulation or a pipeline, where an update takes several batches. "
      "Use fit."
    )


def _pipelined_calls(
  model: Any, inputs: Any, mode: str
) -> tuple[stage_checks.StagedCall, ...]:
  """Returns each call with its stage, or none if there is no pipeline."""
  calls = assignments.staged_calls(model, inputs)
  leaves = list(assignments.leaves(calls))
  stages = {leaf.stage for leaf in leaves if leaf.stage is not None}
  if not stages:
    return ()
  check_all_staged(calls)
  assignments.check_dependencies(calls)
  empty = sorted(set(range(max(stages))) - stages)
  if empty:
    raise RuntimeError(
      f"All stages in a pipeline must have at least one layer, but {empty} "
      "have none."
    )
  if len(stages) < 2:
    raise ValueError("A pipeline needs at least two stages, but this has one.")
  norm = keras.layers.BatchNormalization
  if mode == "train" and any(isinstance(leaf.layer, norm) for leaf in leaves):
    warnings.warn(
      "In a pipeline on an IPU, the moving statistics of BatchNormalization "
      "are not updated properly.",
      stacklevel=2,
    )
  return tuple(
    stage_checks.StagedCall(leaf.layer, leaf.stage or 0) for leaf in leaves
  )


def _check_variables(
  calls: Sequence[stage_checks.StagedCall], mapping: list[int]
) -> None:
  split = stage_checks.split_variable(calls, mapping)
  if split:
    raise tf.errors.UnimplementedError(
      None,
      None,
      f"{split}, but an input can only be used by pipeline stages on the same "
      "IPU. Put them in one stage, or on one IPU with `device_mapping`.",
    )


def check_all_staged(calls: list[layer_calls.Call]) -> None:
  leaves = list(assignments.leaves(calls))
  missing = [leaf.layer.name for leaf in leaves if leaf.stage is None]
  if 0 < len(missing) < len(leaves):
    raise ValueError(
      "All layers of a pipelined model must have an associated pipeline stage, "
      f"but {missing} have none."
    )


def _check_overrides(model: Any, pipelined: bool) -> None:
  if model.run_eagerly:
    raise RuntimeError(
      "Keras models cannot run eagerly on an IPU. Unset `run_eagerly`."
    )
  methods = [
    "train_step",
    *(f"make_{m}_function" for m in ("train", "test", "predict")),
  ]
  if pipelined:
    methods += ["test_step", "predict_step"]
    methods += [] if keras_internals.is_subclassed(model) else ["call"]
  for method in methods:
    if patching.is_overridden(model, method):
      raise RuntimeError(
        f"The function `{method}` of {model.name} has been overridden, which "
        "IPU Keras does not support. Use a training loop with IPUStrategy.run."
      )


def _device_mapping(options: Settings, stages: int) -> list[int]:
  mapping = options.device_mapping
  if mapping is not None and len(mapping) != stages:
    raise ValueError(
      f"Each stage must be mapped to an IPU, but there are {stages} stages and "
      f"device_mapping is {mapping}."
    )
  for direction in ("forward", "backward"):
    name = f"{direction}_propagation_stages_poplar_options"
    if len(options.pipelining.get(name) or range(stages)) != stages:
      raise ValueError(
        f"`{name}` must have an entry for each of the {stages} stages."
      )
  return mapping or list(range(stages))


def _steps_per_replica(batches: int, replicas: int) -> int:
  steps, dropped = divmod(batches, replicas)
  if not steps:
    raise ValueError(
      f"There are {replicas} replicas but {batches} batches. Make sure the "
      f"dataset contains at least {replicas} batches."
    )
  if dropped:
    warnings.warn(
      f"Dropping the last {dropped} of {batches} batches, which cannot be "
      f"dealt evenly to {replicas} replicas.",
      stacklevel=2,
    )
  return steps


def _steps_per_execution(asked: int, steps: int) -> int:
  if asked > steps:
    warnings.warn(
      f"Truncating `steps_per_execution` from {asked} to {steps}, the number "
      "of batches for each replica.",
      stacklevel=2,
    )
    return steps
  if steps % asked:
    raise ValueError(
      f"`steps_per_execution` is {asked}, but it must be a divisor of the "
      f"number of batches for each replica, {steps}."
    )
  return asked


def _accumulation_steps(
  model: Any, options: Settings, pipelined: bool, per_execution: int
) -> int:
  steps = (
    options.pipelining_steps if pipelined else options.accumulation_steps or 1
  )
  if steps is None:
    raise ValueError(
      "The model is pipelined, but `gradient_accumulation_steps_per_replica` "
      "has not been set through `set_pipelining_options`."
    )
  if per_execution % steps:
    raise RuntimeError(
      f"`steps_per_execution`, {per_execution}, is not divisible by "
      f"`gradient_accumulation_steps_per_replica`, {steps}."
    )
  if (pipelined or steps > 1) and patching.is_overridden(
    model.optimizer, "minimize"
  ):
    raise ValueError(
      "With pipelining or gradient accumulation, an optimizer must not "
      "override `minimize`. Override `apply_gradients`."
    )
  return steps


def _check_schedule(
  options: Settings, mapping: list[int], mode: str, depth: int
) -> None:
  schedule = (
    options.pipelining.get("pipeline_schedule") or PipelineSchedule.Grouped
  )
  stages, training = len(mapping), mode == "train"
  multiple = 1
  if schedule == PipelineSchedule.Grouped:
    multiple = 2 * stages if training else stages
  elif schedule == PipelineSchedule.Interleaved:
    if training and len(set(mapping)) < stages:
      raise NotImplementedError(
        "The Interleaved schedule cannot train with two stages on one IPU, as "
        f"in device_mapping={mapping}. Use the Grouped schedule."
      )
    multiple = stages if mapping == list(range(stages)) else 1
  if depth % multiple:
    what = (
      "gradient_accumulation_steps_per_replica"
      if training
      else "steps_per_execution"
    )
    raise tf.errors.FailedPreconditionError(
      None,
      None,
      f"The pipeline's depth, `{what}`, must be a multiple of {multiple} for "
      f"{stages} stages and this schedule, but it is {depth}.",
    )
