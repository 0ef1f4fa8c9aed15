"""Works out how one `fit`, `evaluate` or `predict` runs on the IPUs."""

from __future__ import annotations

import copy
import dataclasses
import warnings

from ipu_tensorflow_addons._typing import Model, Nest, Optimizer
from ipu_tensorflow_addons.compat import keras_internals, stages
from ipu_tensorflow_addons.ipu_model.ipu.optimizers import ipu_optimizer
from ipu_tensorflow_addons.ipu_model.keras import als_optimizer, pipelines
from ipu_tensorflow_addons.ipu_model.keras.settings import Settings
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  markers,
  system,
)

# Keras's methods come from these packages. Ours give Keras 3 those that Keras 2
# had, and give both IPU Keras's.
_STOCK_PACKAGES = (
  "keras.",
  "tf_keras.",
  "tensorflow.",
  "ipu_tensorflow_addons.compat.",
  "ipu_tensorflow_addons.ipu_model.keras2.",
  als_optimizer.__name__,
)


@dataclasses.dataclass(frozen=True)
class RunConfig:
  """How a model runs. Runs whose configs are equal can share a traced program.

  Attributes:
    mode: "train" for `fit`, "test" for `evaluate`, or "predict".
    target: The replicas, and the IPUs of each.
    steps: How many batches each replica takes.
    steps_per_execution: How many of those it takes between callbacks.
    group_size: How many of those make one update, or one pass of a pipeline.
    optimizer_steps: How many groups a wrapper of the optimizer accumulates.
    reduction: How a group's gradients are combined.
    accumulator_dtype: The type in which they are combined.
    accumulates_captured_grads: Whether those are too, or only the last kept.
    metric_reduction: The name of how the replicas' results are combined.
    averages_logs: Whether the logs are the mean of a group's.
    outfeed_dtype: The type in which they are averaged.
    asynchronous: Whether callbacks see every step of every replica.
    pipeline: Each call of a layer, with its stage, if the model is pipelined.
    device_mapping: The IPU of each stage.
  """

  mode: str
  target: markers.Target
  steps: int = dataclasses.field(compare=False)
  steps_per_execution: int
  group_size: int
  optimizer_steps: int
  reduction: accumulation.GradientAccumulationReductionMethod
  accumulator_dtype: accumulation.AccumulatorDType
  accumulates_captured_grads: bool
  metric_reduction: str
  averages_logs: bool
  outfeed_dtype: accumulation.AccumulatorDType
  asynchronous: bool
  pipeline: tuple[stages.StagedCall, ...]
  device_mapping: tuple[int, ...]

  @property
  def replicas(self) -> int:
    return self.target.replicas

  @property
  def passes_captured_grads(self) -> bool:
    """Whether an optimizer may get them. Plain accumulation drops them."""
    return bool(self.pipeline) or self.group_size == 1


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
  calls = pipelines.staged_calls(model, inputs)
  pipeline = pipelines.pipeline_of(calls)
  mapping = pipelines.device_mapping(options, pipeline) if pipeline else [0]
  target = _target(max(mapping) + 1, options.strategy.ipu_device)
  steps = _steps_per_replica(batches, target.replicas)
  per_execution = _steps_per_execution(options.steps_per_execution, steps)

  group_size = per_execution if pipeline else 1
  if mode == "train":
    group_size = _accumulation_steps(options, bool(pipeline), per_execution)
  _check_overrides(model, mode, bool(pipeline))
  optimizer_steps, accumulator_dtype = 1, None
  if mode == "train" and pipeline:
    _check_optimizer(model.optimizer, wraps=False)
    accumulator_dtype = options.pipelining.get("gradient_accumulation_dtype")
  elif mode == "train" and group_size > 1:
    _check_optimizer(model.optimizer, options.wraps_optimizer)
    # The wrapper has no use for the parts of a LossScaleOptimizer.
    is_wrappable = not hasattr(model.optimizer, "inner_optimizer")
    scales_loss = isinstance(model.optimizer, als_optimizer.ALSOptimizer)
    if scales_loss or (options.wraps_optimizer and is_wrappable):
      group_size, optimizer_steps = 1, group_size
    else:
      accumulator_dtype = options.accumulation.get("dtype")
  if pipeline:
    pipelines.check(calls, options, mapping, mode == "train", group_size)

  averages_logs = bool(
    pipeline and options.accumulate_outfeed and mode != "predict"
  )
  return RunConfig(
    mode=mode,
    target=target,
    steps=steps,
    steps_per_execution=per_execution,
    group_size=group_size,
    optimizer_steps=optimizer_steps,
    reduction=options.reduction,
    accumulator_dtype=accumulator_dtype,
    accumulates_captured_grads=bool(
      options.pipelining.get("gradient_accumulation_for_captured_grads")
    ),
    metric_reduction="NONE" if pipeline else options.metric_reduction.name,
    averages_logs=averages_logs,
    outfeed_dtype=options.pipelining.get("accumulate_outfeed_dtype"),
    asynchronous=options.asynchronous
    and not (averages_logs and group_size > 1),
    pipeline=pipeline,
    device_mapping=tuple(mapping),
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
    pipeline = pipelines.pipeline_of(pipelines.staged_calls(model, inputs))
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


def _target(shards: int, device: str) -> markers.Target:
  size, ipus = system.ipus_per_replica(shards), system.ipus_in(device)
  if ipus % size:
    raise ValueError(
      f"This model requires a multiple of {size} IPUs, but {device} has "
      f"{ipus}. Set auto_select_ipus to such a multiple."
    )
  return markers.Target(ipus // size, size)


def _check_optimizer(optimizer: Optimizer, wraps: bool) -> None:
  """Refuses an optimizer for which gradients cannot be accumulated."""
  inner = getattr(optimizer, "inner_optimizer", optimizer)
  if _is_overridden(optimizer, "minimize") or _is_overridden(inner, "minimize"):
    raise ValueError(
      "With pipelining or gradient accumulation, an optimizer must not "
      "override OptimizerV2.minimize. Override `apply_gradients`."
    )
  # Keras wraps an optimizer of TensorFlow 1's, and keeps it under this name.
  given = getattr(optimizer, "optimizer", optimizer)
  if wraps and not ipu_optimizer.is_optimizer_v2(given):
    raise ValueError(
      "use_v2_gradient_accumulation_optimizer may only be set to True with an "
      "OptimizerV2. Leave it out, or use one of Keras's optimizers."
    )


def _check_overrides(model: Model, mode: str, is_pipelined: bool) -> None:
  methods = [f"make_{mode}_function"]
  if is_pipelined or mode == "train":
    methods.append(f"{mode}_step")
  if is_pipelined and not keras_internals.is_subclassed(model):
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
  options: Settings, is_pipelined: bool, per_execution: int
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
    kind = "pipelined model" if is_pipelined else "model"
    raise RuntimeError(
      f"The {kind} has been configured to use gradient accumulation for "
      f"training, however the current `steps_per_execution` value (set to "
      f"{per_execution}) is not divisible by "
      f"`gradient_accumulation_steps_per_replica` ({steps}). Change either."
    )
  return steps
