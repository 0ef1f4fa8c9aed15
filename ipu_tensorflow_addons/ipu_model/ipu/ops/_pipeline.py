"""Traces one micro-batch of `pipelining_ops.pipeline`."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.ipu import _calling
from ipu_tensorflow_addons.ipu_model.ipu.ops._pipeline_arguments import (
  Arguments,
)
from ipu_tensorflow_addons.ipu_model.ipu.ops._pipeline_options import (
  OptimizerFunctionOutput,
)
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  capture,
  loops,
  pipelines,
  sharding,
  tracing,
)


class MicroBatch:
  """Passes a micro-batch through the stages, the optimizer and the outfeed."""

  def __init__(self, arguments: Arguments, inputs: Sequence[tf.Tensor]) -> None:
    self._arguments = arguments
    self._inputs = inputs
    self.group_size = arguments.count * arguments.serialization

  def __call__(self, index: tf.Tensor) -> None:
    arguments, stages = self._arguments, pipelines.Stages()
    results = self._run_stages(stages)
    if not arguments.optimizer_function:
      self._send(self._inference_entry(results), index)
      return

    values, _ = (
      _calling.split(results) if _is_flat(results) else ([results], [])
    )
    last = len(arguments.stages) - 1
    outputs: list[OptimizerFunctionOutput] = []

    def call_optimizer_function(*args: Nest) -> tf.Tensor:
      assert arguments.optimizer_function
      outputs.append(arguments.optimizer_function(*args))
      if not isinstance(outputs[0], OptimizerFunctionOutput):
        raise TypeError(
          "optimizer_function must return an OptimizerFunctionOutput, but it "
          f"returned {outputs[0]!r}."
        )
      return outputs[0].loss

    loss = stages.run(last, None, call_optimizer_function, values, {})
    self._train(outputs[0], stages, index)
    self._send(
      loss if arguments.outfeed_loss else self._unmasked(values), index
    )

  def _run_stages(self, stages: pipelines.Stages) -> Nest:
    """Returns the results of the last stage."""
    arguments = self._arguments
    queue = arguments.infeed_queue
    element = () if queue is None else queue._dequeue()
    args, kwargs = _calling.arguments(self._inputs, element)
    for index, (stage, ipus) in enumerate(
      zip(arguments.stages, arguments.mapping)
    ):
      members = zip(stage, ipus) if isinstance(stage, list) else [(stage, ipus)]
      each = []
      for function, ipu in members:
        is_free = ipu < 0  # Its own scopes place its operations.
        shard = contextlib.nullcontext() if is_free else sharding.scope(ipu)
        with tf.name_scope(f"{arguments.name}_stage_{index}"), shard:
          tf.no_op()  # The stage takes its IPU even if it does nothing there.
          own_ipu = None if is_free else ipu
          each.append(
            stages.run(index, own_ipu, _reading(function), args, kwargs)
          )
      results = tf.nest.flatten(each) if isinstance(stage, list) else each[0]
      if index < len(arguments.stages) - 1:
        args, kwargs = _calling.split(results)[0], {}
    return results

  def _train(
    self,
    output: OptimizerFunctionOutput,
    stages: pipelines.Stages,
    index: tf.Tensor,
  ) -> None:
    with accumulation.collecting_postponed() as postponed:
      pairs, captured = output._gradients()
    if captured and output.captured_gradient_outfeed is not None:
      output.captured_gradient_outfeed.enqueue(captured)
    totals = self._accumulated(pairs, index)
    keywords = dict(output.apply_gradients_kwargs)
    if captured and capture.is_wanted_by(output.opt):
      if self._arguments.accumulates_captured_grads:
        own = self._accumulated(
          [(x, x) for x in tf.nest.flatten(captured)], index
        )
        captured = tf.nest.pack_sequence_as(captured, [x for x, _ in own])
      keywords["captured_grads"] = captured

    def update() -> Any:
      loops.enter(loops.Loop(index))
      return output.opt.apply_gradients(
        totals, *output.apply_gradients_args, **keywords
      )

    stages.run(
      len(self._arguments.stages) - 1,
      None,
      lambda size: accumulation.at_end_of_group(index, size, update, postponed),
      [self.group_size],
      {},
    )

  def _accumulated(
    self, pairs: accumulation.GradsAndVars, index: tf.Tensor
  ) -> accumulation.GradsAndVars:
    return accumulation.accumulate_gradients(
      pairs,
      index,
      self.group_size,
      self._arguments.reduction_method,
      self._arguments.gradient_accumulation_dtype,
    )

  def _inference_entry(self, results: Nest) -> Nest:
    if isinstance(results, (list, tuple)) or self._arguments.accumulate_outfeed:
      results = _calling.as_list(results)
      return [y for y in results if _is_value(y)]
    return results if _is_value(results) else []

  def _unmasked(self, values: Sequence[Nest]) -> list[Nest]:
    mask = self._arguments.outfeed_mask or [False] * len(values)
    if len(mask) != len(values):
      raise ValueError(
        f"The last computational stage has {len(values)} outputs and "
        f"outfeed_mask has {len(mask)} entries, but they need to match in size."
      )
    return [value for value, is_masked in zip(values, mask) if not is_masked]

  def _send(self, entry: Nest, index: tf.Tensor) -> None:
    """Enqueues an entry, or the sum of a group's entries."""
    queue = self._arguments.outfeed_queue
    flat = tf.nest.flatten(entry)
    if not flat:
      return
    if queue is None:
      raise ValueError(
        "The last computational stage has tensor outputs, but no outfeed_queue "
        "has been provided for them."
      )
    if not self._arguments.accumulate_outfeed:
      queue.enqueue(entry)
      return
    dtype = self._arguments.accumulate_outfeed_dtype
    flat = [tf.cast(y, accumulation.accumulator_dtype(dtype, y)) for y in flat]
    totals = accumulation.accumulate(flat, index, self.group_size)
    accumulation.at_end_of_group(
      index,
      self.group_size,
      lambda: queue.enqueue(tf.nest.pack_sequence_as(entry, totals)),
    )


def _reading(function: Callable[..., Nest]) -> Callable[..., Nest]:
  """Returns a form of a stage that reads any variable among its results."""

  function = tracing.like_its_caller(function)

  def read(value: Any) -> Any:
    return tf.convert_to_tensor(value) if tf.is_tensor(value) else value

  return lambda *args, **kwargs: tf.nest.map_structure(
    read, function(*args, **kwargs)
  )


def _is_value(result: Any) -> bool:
  return result is not None and not isinstance(result, tf.Operation)


def _is_flat(results: Nest) -> bool:
  return not any(isinstance(y, dict) for y in _calling.as_list(results))
