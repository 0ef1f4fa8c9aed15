"""`ipu.pipelining_ops`: pipelines of functions, and their options."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.ipu import _calling
from ipu_tensorflow_addons.ipu_model.ipu.ipu_infeed_queue import IPUInfeedQueue
from ipu_tensorflow_addons.ipu_model.ipu.ipu_outfeed_queue import (
  IPUOutfeedQueue,
)
from ipu_tensorflow_addons.ipu_model.ipu.ops import (
  _pipeline,
  _pipeline_arguments,
)
from ipu_tensorflow_addons.ipu_model.ipu.ops._pipeline_options import (
  OptimizerFunctionOutput,
  PipelineStageOptions,
)
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  errors,
  markers,
  pipelines,
  schedules,
  tracing,
)
from ipu_tensorflow_addons.ipu_model.runtime.schedules import (
  PipelineSchedule,
  RecomputationMode,
)

__all__ = [
  "OptimizerFunctionOutput",
  "PipelineSchedule",
  "PipelineStageOptions",
  "RecomputationMode",
  "pipeline",
  "recomputation_checkpoint",
]


def pipeline(
  computational_stages: Sequence[Any],
  gradient_accumulation_count: TensorLike | None = None,
  gradient_accumulation_dtype: accumulation.AccumulatorDType = None,
  gradient_accumulation_for_captured_grads: bool = True,
  repeat_count: TensorLike = 1,
  batch_serialization_iterations: int = 1,
  inputs: Nest = None,
  infeed_queue: IPUInfeedQueue | None = None,
  outfeed_queue: IPUOutfeedQueue | None = None,
  optimizer_function: Callable[..., OptimizerFunctionOutput] | None = None,
  device_mapping: Sequence[Any] | None = None,
  pipeline_schedule: PipelineSchedule | None = None,
  recomputation_mode: RecomputationMode | None = None,
  forward_propagation_stages_poplar_options: Sequence[Any] | None = None,
  backward_propagation_stages_poplar_options: Sequence[Any] | None = None,
  weight_update_poplar_options: PipelineStageOptions | None = None,
  offload_weight_update_variables: bool | None = None,
  replicated_optimizer_state_sharding: bool = False,
  offload_activations: bool | None = None,
  offload_gradient_accumulation_buffers: bool | None = None,
  replicated_weight_sharding: bool | None = None,
  offload_weights: bool | None = None,
  continuous_weight_updates: bool = False,
  outfeed_loss: bool = False,
  accumulate_outfeed: bool = False,
  accumulate_outfeed_dtype: accumulation.AccumulatorDType = None,
  outfeed_mask: Sequence[bool] | None = None,
  reduction_method: accumulation.GradientAccumulationReductionMethod
  | str = accumulation.SUM,
  name: str | None = None,
) -> tf.Operation:
  """Returns an operation that runs `repeat_count` groups of micro-batches.

  A group has `gradient_accumulation_count * batch_serialization_iterations` of
  them. Each goes through the stages at the same weights, and then, if there is
  an `optimizer_function`, there is one update. Replicas are not combined unless
  the optimizer does that.

  The first stage gets `inputs` and then an element of the infeed. Each other
  gets the results of the one before, and the last one's go to the outfeed and
  to `optimizer_function`. The schedule, the mapping, recomputation, offloading
  and Poplar's options are checked, but change no value.
  """
  if continuous_weight_updates:
    raise NotImplementedError("Continuous weight updates are not supported.")
  arguments = _pipeline_arguments.Arguments(
    stages=computational_stages,
    mapping=device_mapping,
    count=gradient_accumulation_count,
    serialization=batch_serialization_iterations,
    schedule=pipeline_schedule,
    recomputation_mode=recomputation_mode,
    inputs=inputs,
    infeed_queue=infeed_queue,
    outfeed_queue=outfeed_queue,
    optimizer_function=optimizer_function,
    reduction_method=reduction_method,
    gradient_accumulation_dtype=gradient_accumulation_dtype,
    accumulates_captured_grads=gradient_accumulation_for_captured_grads,
    outfeed_loss=outfeed_loss,
    outfeed_mask=outfeed_mask,
    accumulate_outfeed=accumulate_outfeed,
    accumulate_outfeed_dtype=accumulate_outfeed_dtype,
    name=name or "pipeline",
  )
  accumulation.check_offloading(
    offload_weight_update_variables, replicated_optimizer_state_sharding
  )
  check, count = _pipeline_arguments.check_stage_options, len(arguments.stages)
  check(
    "forward_propagation_stages_poplar_options",
    forward_propagation_stages_poplar_options,
    count,
  )
  if arguments.is_training:
    check(
      "backward_propagation_stages_poplar_options",
      backward_propagation_stages_poplar_options,
      count,
    )
    if weight_update_poplar_options:
      check("weight_update_poplar_options", [weight_update_poplar_options], 1)
  return tf.group(_calling.in_program(lambda: [_run(arguments, repeat_count)]))


def recomputation_checkpoint(tensors: Nest, name: str | None = None) -> Nest:
  """Returns `tensors` unchanged, since the model recomputes nothing."""
  return tf.nest.map_structure(tf.identity, tensors)


def _run(
  arguments: _pipeline_arguments.Arguments, groups: TensorLike
) -> tf.Tensor:
  """Adds a pipeline to a program, and returns a tensor that waits for it."""
  schedule, recomputation = arguments.schedule, arguments.recomputation_mode
  length = schedules.phases(schedule, arguments.mapping, arguments.is_training)
  depth = tf.get_static_value(arguments.count)
  inputs = list(map(tf.convert_to_tensor, _calling.as_list(arguments.inputs)))
  micro_batch = _pipeline.MicroBatch(arguments, inputs)

  def check(target: markers.Target) -> None:
    schedules.check(schedule, recomputation, length, depth)

  def run() -> tf.Tensor:
    markers.mark(tf.no_op(), markers.Kind.PIPELINE)
    if depth is None:
      error = errors.failed_precondition(
        f"The pipeline depth is invalid. Make it a multiple of {length}."
      )
      is_valid = schedules.is_valid_depth(schedule, length, arguments.count)
      errors.unless(is_valid, error)
    pipelines.run_groups(
      micro_batch, groups, micro_batch.group_size, is_pipeline=True
    )
    return markers.checked(0, check)

  # As one function, it runs whole even where a graph runs only what is needed.
  return tracing.trace_once(run)()
