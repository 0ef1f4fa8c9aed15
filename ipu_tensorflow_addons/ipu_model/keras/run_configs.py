"""Works out how one `fit`, `evaluate` or `predict` runs on the IPUs."""

from __future__ import annotations

import copy
import dataclasses
import warnings

from ipu_tensorflow_addons._typing import Model, Nest
from ipu_tensorflow_addons.compat import keras_internals, stages
from ipu_tensorflow_addons.ipu_model.keras import pipelines
from ipu_tensorflow_addons.ipu_model.keras.settings import Settings
from ipu_tensorflow_addons.ipu_model.runtime import accumulation, system

# Keras's methods come from these packages. The last two give Keras 3 those that
# Keras 2 had.
_STOCK_PACKAGES = (
  "keras.",
  "tensorflow.",
  "ipu_tensorflow_addons.compat.",
  "ipu_tensorflow_addons.ipu_model.keras2.",
)


@dataclasses.dataclass(frozen=True)
class RunConfig:
  """How a model runs. Runs whose configs are equal can share a traced program.

  Attributes:
    mode: "train" for `fit`, "test" for `evaluate`, or "predict".
    replicas: How many replicas there are.
    steps: How many batches each replica takes.
    steps_per_execution: How many of those it takes between callbacks.
    group_size: How many of those make one update, or one average of the logs.
    reduction: How a group's gradients are combined.
    accumulator_dtype: The type in which they are combined.
    metric_reduction: The name of how the replicas' results are combined.
    averages_logs: Whether the logs are the mean of a group's.
    asynchronous: Whether callbacks see every step of every replica.
    pipeline: Each call of a layer, with its stage, if the model is pipelined.
  """

  mode: str
  replicas: int
  steps: int = dataclasses.field(compare=False)
  steps_per_execution: int
  group_size: int
  reduction: accumulation.GradientAccumulationReductionMethod
  accumulator_dtype: accumulation.AccumulatorDType
  metric_reduction: str
  averages_logs: bool
  asynchronous: bool
  pipeline: tuple[stages.StagedCall, ...]


def make(
  model: Model, options: Settings, mode: str, inputs: Nest, batches: int
) -> RunConfig:
  """Returns the config of a run, or raises the error that IPU Keras would.

  Args:
    model: A Keras model.
    options: Its IPU settings.
    mode: "train", "test" or "predict".
    inputs: The TensorSpecs of a batch's `x`.
    batches: How many batches make an epoch, over all the replicas.
  """
  pipeline = pipelines.pipeline_of(model, inputs, mode)
  is_pipelined = bool(pipeline)
  _check_overrides(model, is_pipelined)
  if is_pipelined:
    stage_count = len({call.stage for call in pipeline})
    mapping = pipelines.device_mapping(options, stage_count)
    accumulator_dtype = options.pipelining.get("gradient_accumulation_dtype")
  else:
    mapping = [0]
    accumulator_dtype = options.accumulation.get("dtype")
  replicas = system.replicas_of(max(mapping) + 1, options.strategy.ipu_device)

  steps = _steps_per_replica(batches, replicas)
  per_execution = _steps_per_execution(options.steps_per_execution, steps)
  averages_logs = bool(
    is_pipelined and options.accumulate_outfeed and mode != "predict"
  )
  if mode == "train":
    group_size = _accumulation_steps(
      model, options, is_pipelined, per_execution
    )
  else:
    group_size = per_execution if averages_logs else 1
  if is_pipelined:
    depth = group_size if mode == "train" else per_execution
    pipelines.check_depth(options, mapping, mode, depth)
    pipelines.check_variables(pipeline, mapping)
  return RunConfig(
    mode=mode,
    replicas=replicas,
    steps=steps,
    steps_per_execution=per_execution,
    group_size=group_size,
    reduction=options.reduction,
    accumulator_dtype=accumulator_dtype,
    metric_reduction="NONE" if is_pipelined else options.metric_reduction.name,
    averages_logs=averages_logs,
    asynchronous=options.asynchronous,
    pipeline=pipeline,
  )


def check_single_batch(
  model: Model, options: Settings, mode: str, inputs: Nest
) -> None:
  """Refuses `train_on_batch` and its like where they would be wrong.

  They are Keras's own, so know nothing of replicas, accumulation or stages.
  """
  method = f"{mode}_on_batch"
  key = (copy.deepcopy(options.stages), inputs)
  checked_key, pipeline = options.programs.get(method, (None, ()))
  if checked_key != key:
    pipeline = pipelines.pipeline_of(model, inputs, mode)
    if pipeline:
      stages.refuse_lost_masks(model, pipeline, inputs, mode)
    options.programs[method] = key, pipeline
  if mode == "train" and (
    pipeline
    or (options.accumulation_steps or 1) > 1
    or system.ipus_in(options.strategy.ipu_device) > 1
  ):
    raise NotImplementedError(
      "The IPU model does not model train_on_batch with replicas, gradient "
      "accumulation or a pipeline, where an update takes several batches. "
      "Use fit."
    )


def _is_overridden(instance: object, method: str) -> bool:
  """Returns whether an object has a method of its own in place of Keras's."""
  module = getattr(getattr(instance, method, None), "__module__", None)
  return module is not None and not module.startswith(_STOCK_PACKAGES)


def _check_overrides(model: Model, is_pipelined: bool) -> None:
  if model.run_eagerly:
    raise RuntimeError(
      "Keras models cannot run eagerly on an IPU. Unset `run_eagerly`."
    )
  methods = [
    "train_step",
    "make_train_function",
    "make_test_function",
    "make_predict_function",
  ]
  if is_pipelined:
    methods += ["test_step", "predict_step"]
    if not keras_internals.is_subclassed(model):
      methods.append("call")
  for method in methods:
    if _is_overridden(model, method):
      raise RuntimeError(
        f"The function `{method}` of {model.name} has been overridden, which "
        "IPU Keras does not support. Use a training loop with IPUStrategy.run."
      )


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


def _steps_per_execution(requested: int, steps: int) -> int:
  if requested > steps:
    warnings.warn(
      f"Truncating `steps_per_execution` from {requested} to {steps}, the "
      "number of batches for each replica.",
      stacklevel=2,
    )
    return steps
  if steps % requested:
    raise ValueError(
      f"`steps_per_execution` is {requested}, but it must be a divisor of the "
      f"number of batches for each replica, {steps}."
    )
  return requested


def _accumulation_steps(
  model: Model, options: Settings, is_pipelined: bool, per_execution: int
) -> int:
  """Returns how many batches each replica takes for one update."""
  if is_pipelined:
    steps = options.pipelining_steps
  else:
    steps = options.accumulation_steps or 1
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
  accumulates = is_pipelined or steps > 1
  if accumulates and _is_overridden(model.optimizer, "minimize"):
    raise ValueError(
      "With pipelining or gradient accumulation, an optimizer must not "
      "override `minimize`. Override `apply_gradients`."
    )
  return steps
