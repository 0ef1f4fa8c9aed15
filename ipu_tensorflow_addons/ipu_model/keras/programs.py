"""Puts a model's steps together into the program of one execution.

Batches are dealt whole to the replicas. Each replica combines a group of
gradients and hands them to the optimizer, which by default sums them over the
replicas. Mostly the replicas meet only at that sum. They then take turns at the
step and share one update, which saves much time and memory. Otherwise they run
in lockstep.
"""

from __future__ import annotations

import collections
from typing import Iterator, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Model, Nest, Optimizer, Variable
from ipu_tensorflow_addons.compat import stages
from ipu_tensorflow_addons.compat.keras2 import changes
from ipu_tensorflow_addons.ipu_model.keras import (
  als_optimizer,
  optimizers,
  steps,
)
from ipu_tensorflow_addons.ipu_model.keras.run_configs import RunConfig
from ipu_tensorflow_addons.ipu_model.keras.settings import Settings
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  capture,
  collectives,
  compiler,
  loops,
  pipelines,
  system,
  tracing,
  turns,
  variables,
)

_INDEX = tf.TensorSpec([], tf.int32)


class Program:
  """Runs one execution, which is `steps_per_execution` batches on each replica.

  Attributes:
    log_names: The names of the loss and the metrics, in Keras's order.
    counter: Grows by the steps of each execution.
    function: The `tf.function` of an execution.
  """

  def __init__(
    self, model: Model, options: Settings, config: RunConfig, spec: Nest
  ) -> None:
    self._model = model
    self._strategy = options.strategy
    self._config = config
    self._optimizer = _optimizer(model, options, config)
    self._weights: list[Variable] = []
    self._history: dict[int, list[Nest]] = collections.defaultdict(list)
    self.log_names: list[str] = []
    self.counter = _counter(model, config.mode)

    self._step = tracing.trace_once(self._take_step, spec, _INDEX)
    self._outputs = self._step.structured_outputs[1]
    specs = tf.nest.map_structure(
      lambda x: tf.TensorSpec(x.shape, x.dtype),
      self._step.structured_outputs[0],
    )
    self._update = tracing.trace_once(self._apply, *specs)
    self._turns = turns.if_possible(self._step, self._update, config.replicas)
    self.function = tf.function(self._compile, autograph=False)

  # What one replica does.

  def _take_step(self, batch: Nest, index: tf.Tensor) -> Nest:
    """Returns the gradients, in their accumulators' dtypes, and the outputs."""
    config = self._config
    loops.enter(loops.Loop(index, config.group_size))
    with self._strategy.replica_scope():
      pairs, captured, outputs = steps.take(
        self._model, self._optimizer, config, batch
      )
    if config.mode != "predict":  # tf.function sorts a dictionary's keys.
      self.log_names = list(outputs)
    self._weights = [weight for _, weight in pairs]
    gradients = [
      tf.cast(
        x, accumulation.accumulator_dtype(config.accumulator_dtype, weight)
      )
      for x, weight in pairs
    ]
    for gradient, weight in zip(gradients, self._weights):
      gradient.set_shape(weight.shape)
    return (gradients, captured), outputs

  def _apply(
    self, gradients: Sequence[tf.Tensor], captured: capture.Records
  ) -> None:
    config = self._config
    loops.enter(
      loops.Loop(count=config.steps_per_execution // config.group_size)
    )
    if gradients:
      with self._strategy.replica_scope():
        apply = tracing.with_autograph(self._optimizer.apply_gradients)
        keywords = {"captured_grads": captured} if captured else {}
        apply(list(zip(gradients, self._weights)), **keywords)

  def _run_micro_batch(
    self, iterator: Iterator[Nest], index: tf.Tensor
  ) -> Nest:
    """Returns the logs, with a row for each replica that this stands for."""
    config, size = self._config, self._config.group_size
    if self._turns:
      (gradients, captured), rows = self._turns.take(
        lambda: (next(iterator), index)
      )
    else:
      (gradients, captured), outputs = self._step(next(iterator), index)
      rows = tf.nest.map_structure(lambda y: y[None], outputs)

    if size > 1 and gradients:
      totals = accumulation.accumulate(gradients, index, size, config.reduction)
      if config.accumulates_captured_grads:
        flat = accumulation.accumulate(
          tf.nest.flatten(captured), index, size, config.reduction
        )
        captured = tf.nest.pack_sequence_as(captured, flat)
      accumulation.at_end_of_group(
        index, size, lambda: self._update(totals, captured)
      )
    elif gradients:
      self._update(gradients, captured)

    if config.mode == "predict" or config.asynchronous:
      flat = [collectives.replica_index(), *tf.nest.flatten(rows)]
      tf.numpy_function(self._record, flat, [])
      return ()
    return self._mean_so_far(rows, index) if config.averages_logs else rows

  def _mean_so_far(self, logs: Nest, index: tf.Tensor) -> Nest:
    dtype, size = self._config.outfeed_dtype, self._config.group_size
    shares = [
      tf.cast(log / size, accumulation.accumulator_dtype(dtype, log))
      for log in tf.nest.flatten(logs)
    ]
    totals = accumulation.accumulate(shares, index, size)
    return tf.nest.pack_sequence_as(logs, totals)

  def _run_execution(self, iterator: Iterator[Nest]) -> Nest:
    config = self._config
    return pipelines.run_groups(
      lambda index: self._run_micro_batch(iterator, index),
      config.steps_per_execution // config.group_size,
      config.group_size,
      is_pipeline=bool(config.pipeline),
    )

  # What the host does.

  def _compile(self, iterator: Iterator[Nest]) -> Nest:
    """Adds an execution to the graph, and returns its last logs."""

    def execution() -> Nest:
      if not self._turns:
        return self._run_execution(iterator)
      with self._turns.variables.in_use():
        return self._run_execution(iterator)

    program = tracing.trace_once(execution)
    executable = compiler.Executable(
      program,
      self._strategy.ipu_device,
      self._config.target,
      in_lockstep=not self._turns,
    )
    self.counter.assign_add(self._config.steps_per_execution)
    rows = [tf.concat(parts, 0) for parts in zip(*executable())]
    return tf.nest.pack_sequence_as(program.structured_outputs, rows)

  def _record(self, replica: np.ndarray, *arrays: np.ndarray) -> None:
    """Keeps one step's rows, from this replica on."""
    self._history[int(replica)].append(list(map(np.array, arrays)))

  def _recorded_steps(self) -> list[Nest]:
    by_replica = [self._history.pop(key) for key in sorted(self._history)]
    return [
      tf.nest.pack_sequence_as(
        self._outputs, list(map(np.concatenate, zip(*step)))
      )
      for step in zip(*by_replica)
    ]

  def _zero_steps(self) -> list[Nest]:
    config = self._config
    rows = tf.nest.map_structure(
      lambda y: np.stack([y.numpy()] * config.replicas),
      tracing.zeros_like_results(self._step)[1],
    )
    has_each = config.mode == "predict" or config.asynchronous
    return [rows] * (config.steps_per_execution if has_each else 1)

  def __call__(self, iterator: Iterator[Nest]) -> list[Nest]:
    """Returns the steps' outputs, each with a leading axis of replicas.

    Training and testing give only the last step's, unless callbacks are
    asynchronous.
    """
    system.state.replicas = self._config.replicas
    if system.only_compiles():
      return self._zero_steps()
    self._history.clear()  # An execution may have failed half way.
    last = self.function(iterator)
    outputs = system.deliver(self._recorded_steps() or [last])
    return tf.nest.map_structure(np.asarray, outputs)


def _counter(model: Model, mode: str) -> tf.Variable:
  """Returns the variable in which a model counts the steps of a call."""
  name = f"_{mode}_counter"
  if not hasattr(model, name):  # Keras 3 has none.
    model.__dict__[name] = variables.hidden(tf.int64, [])
  return getattr(model, name)


def _optimizer(model: Model, options: Settings, config: RunConfig) -> Optimizer:
  """Returns the one that is given each group's gradients."""
  if config.optimizer_steps == 1:
    return model.optimizer if config.mode == "train" else None
  wrapper: type = optimizers.GradientAccumulationOptimizer
  if isinstance(model.optimizer, als_optimizer.ALSOptimizer):
    wrapper = als_optimizer.ALSGradientAccumulationOptimizer
  return wrapper(
    model.optimizer,
    config.optimizer_steps,
    reduction_method=config.reduction,
    **options.accumulation,
  )


def get(
  model: Model, options: Settings, config: RunConfig, spec: Nest
) -> Program:
  """Returns the model's program, traced again if anything has changed."""
  layers = [
    (layer.trainable, changes.mark_of(layer))
    for layer in model._flatten_layers()
  ]
  key = (config, spec, system.state.generation, layers)
  traced_key, _ = options.programs.get(config.mode, (None, None))
  if traced_key != key:
    if config.pipeline:
      inputs = keras.utils.unpack_x_y_sample_weight(spec)[0]
      stages.refuse_lost_masks(model, config.pipeline, inputs, config.mode)
    options.programs[config.mode] = key, Program(model, options, config, spec)
  return options.programs[config.mode][1]
