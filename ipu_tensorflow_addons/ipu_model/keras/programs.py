"""Traces the steps of a model, with the arithmetic of IPU Keras.

Batches are dealt whole to the replicas. Each replica combines a group of
gradients, the replicas' results are summed, and there is one update. The
replicas share the weights, and take turns unless they exchange values.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Model, Nest, Optimizer, Variable
from ipu_tensorflow_addons.compat import stages
from ipu_tensorflow_addons.ipu_model.ipu.ipu_strategy import IPUStrategyV1
from ipu_tensorflow_addons.ipu_model.keras.run_configs import RunConfig
from ipu_tensorflow_addons.ipu_model.keras.settings import Settings
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  replicas,
  system,
)


@contextlib.contextmanager
def _withheld_gradients(optimizer: Optimizer) -> Iterator[list[Nest]]:
  """Yields a list that collects the gradients, which are then not applied."""
  pairs: list[Nest] = []

  def collect(grads_and_vars: Nest, *args: object, **kwargs: object) -> None:
    pairs.extend(grads_and_vars)

  if optimizer is not None:
    optimizer.__dict__["apply_gradients"] = collect
  try:
    yield pairs
  finally:
    if optimizer is not None:
      del optimizer.__dict__["apply_gradients"]


def _repeat(
  count: int, step: Callable[[tf.Tensor, Nest], Nest], state: Nest
) -> Nest:
  """Returns the state after `count` calls of `step(index, state)`, in order."""
  if count == 1:
    return step(tf.constant(0), state)
  return tf.while_loop(
    lambda index, _: index < count,
    lambda index, state: (index + 1, step(index, state)),
    (tf.constant(0), state),
    parallel_iterations=1,
  )[1]


def _zeros_like(tensors: Nest) -> Nest:
  return tf.nest.map_structure(lambda t: tf.zeros(t.shape, t.dtype), tensors)


class Program:
  """Runs one execution, which is `steps_per_execution` batches on each replica.

  Attributes:
    log_names: The names of the loss and the metrics, in Keras's order.
  """

  def __init__(
    self, model: Model, strategy: IPUStrategyV1, config: RunConfig, spec: Nest
  ) -> None:
    self._model = model
    self._strategy = strategy
    self._config = config
    self._weights: Sequence[Variable] = ()
    self._metric_variables: list[Variable] = []
    self._history: list[Nest] = []
    self.log_names: list[str] = []
    self._step = self._trace(spec)
    if config.replicas > 1:
      # That trace made the metrics. Each replica needs its own state of them.
      self._metric_variables = [v for m in model.metrics for v in m.variables]
    if self._build_loss_scale() or config.replicas > 1:
      self._step = self._trace(spec)
    self._replicas_interact = (
      config.replicas > 1 and replicas.depends_on_replica(self._step)
    )
    _, self._outputs, states = self._step.structured_outputs
    self._states = [self._per_replica_variable(state) for state in states]
    self._results = tf.nest.map_structure(
      self._per_replica_variable, self._outputs
    )
    self._execute = tf.function(self._run_execution, autograph=False)

  def _build_loss_scale(self) -> bool:
    """Builds an unbuilt `LossScaleOptimizer`, and returns whether it did.

    If so, the step must be traced again: until Keras 3 has built the optimizer,
    a step takes the scale for a constant.
    """
    optimizer: Optimizer = self._model.optimizer if self._weights else None
    if not hasattr(optimizer, "inner_optimizer") or getattr(
      optimizer, "built", True
    ):
      return False
    optimizer.build(self._weights)
    return True

  def _per_replica_variable(self, tensor: tf.Tensor) -> tf.Variable:
    """Returns a variable with a row like `tensor` for each replica."""
    shape = [self._config.replicas, *tensor.shape]
    return tf.Variable(tf.zeros(shape, tensor.dtype), trainable=False)

  def _trace(self, spec: Nest) -> replicas.ConcreteFunction:
    """Traces one replica's step, short of the update.

    The function takes a batch and the state of the replica's metrics. It
    returns the gradients, the outputs or logs, and the next state.
    """
    model, mode = self._model, self._config.mode
    step = replicas.with_autograph(getattr(model, f"{mode}_step"))

    def replica(batch: Nest, states: Sequence[tf.Tensor]) -> Nest:
      for variable, state in zip(self._metric_variables, states):
        variable.assign(state)
      with self._strategy.replica_scope(), _withheld_gradients(
        model.optimizer if mode == "train" else None
      ) as pairs:
        outputs = step(batch)
      if mode != "predict":  # tf.function sorts a dictionary's keys.
        self.log_names = list(outputs)
      if mode == "train" and pairs and all(g is None for g, _ in pairs):
        raise ValueError("No gradients provided for any variable.")
      self._weights = [
        weight for gradient, weight in pairs if gradient is not None
      ]
      gradients = [gradient for gradient, _ in pairs if gradient is not None]
      if self._config.replicas * self._config.group_size > 1:
        gradients = list(map(tf.convert_to_tensor, gradients))
      return gradients, outputs, list(map(tf.identity, self._metric_variables))

    states = [tf.TensorSpec(v.shape, v.dtype) for v in self._metric_variables]
    return tf.function(replica, autograph=False).get_concrete_function(
      spec, states
    )

  def _store(
    self, replica: int | tf.Tensor, outputs: Nest, states: Sequence[tf.Tensor]
  ) -> None:
    """Writes a replica's outputs and its metrics' state into their rows."""
    rows = [*tf.nest.flatten(self._results), *self._states]
    for variable, value in zip(rows, [*tf.nest.flatten(outputs), *states]):
      variable[replica].assign(value)

  def _run_replicas(
    self, iterator: Iterator[Nest]
  ) -> tuple[list[tf.Tensor], Nest]:
    """Steps each replica, and returns the summed gradients and the outputs."""
    count = self._config.replicas
    if count == 1:
      gradients, outputs, _ = self._step(next(iterator), [])
      return gradients, tf.nest.map_structure(lambda y: y[None], outputs)

    def arguments(replica: int | tf.Tensor) -> Nest:
      return next(iterator), [rows[replica] for rows in self._states]

    def in_turn(replica: tf.Tensor, totals: list[tf.Tensor]) -> list[tf.Tensor]:
      gradients, *rest = self._step(*arguments(replica))
      self._store(replica, *rest)
      return [total + gradient for total, gradient in zip(totals, gradients)]

    if self._replicas_interact:
      results = replicas.call(self._step, [arguments(r) for r in range(count)])
      for replica, (_, *rest) in enumerate(results):
        self._store(replica, *rest)
      for variable, state in zip(self._metric_variables, results[-1][2]):
        variable.assign(state)
      totals = [
        tf.add_n(parts) for parts in zip(*(result[0] for result in results))
      ]
    else:
      totals = _repeat(count, in_turn, self._zero_gradients(None))
    return totals, tf.nest.map_structure(tf.identity, self._results)

  def _zero_gradients(
    self, dtype: accumulation.AccumulatorDType
  ) -> list[tf.Tensor]:
    return [
      tf.zeros(w.shape, accumulation.accumulator_dtype(dtype, w))
      for w in self._weights
    ]

  def _zero_outputs(self) -> Nest:
    return _zeros_like(self._results)

  def _run_group(self, iterator: Iterator[Nest]) -> Nest:
    """Runs one update's worth of steps, and returns the replicas' logs."""
    config = self._config

    def step() -> tuple[list[tf.Tensor], Nest]:
      gradients, outputs = self._run_replicas(iterator)
      if config.asynchronous:
        tf.numpy_function(self._record, tf.nest.flatten(outputs), [])
      return gradients, outputs

    def accumulate(index: tf.Tensor, state: Nest) -> Nest:
      gradients, logs = step()
      totals, mean_logs = state
      totals = [
        config.reduction.add(total, gradient, index, config.group_size)
        for total, gradient in zip(totals, gradients)
      ]
      if config.averages_logs:
        logs = tf.nest.map_structure(
          lambda mean, log: mean + log / config.group_size, mean_logs, logs
        )
      return totals, logs

    if config.group_size == 1:
      gradients, logs = step()
    else:
      start = (
        self._zero_gradients(config.accumulator_dtype),
        self._zero_outputs(),
      )
      totals, logs = _repeat(config.group_size, accumulate, start)
      gradients = [tf.cast(t, w.dtype) for t, w in zip(totals, self._weights)]
    if gradients:
      with self._strategy.replica_scope(), system.tracing_with(
        identical_replicas=config.replicas
      ):
        update = replicas.with_autograph(self._model.optimizer.apply_gradients)
        update(list(zip(gradients, self._weights)))
    return logs

  def _run_execution(self, iterator: Iterator[Nest]) -> Nest:
    config = self._config
    if config.mode == "predict":
      return self._run_replicas(iterator)[1]
    groups = config.steps_per_execution // config.group_size
    return _repeat(
      groups, lambda *_: self._run_group(iterator), self._zero_outputs()
    )

  def _record(self, *arrays: np.ndarray) -> None:
    """Keeps one step's outputs, for asynchronous callbacks."""
    self._history.append(
      tf.nest.pack_sequence_as(self._outputs, list(map(np.array, arrays)))
    )

  def reset_metrics(self) -> None:
    """Resets the metrics of every replica."""
    self._model.reset_metrics()
    for rows, variable in zip(self._states, self._metric_variables):
      rows.assign(tf.broadcast_to(tf.identity(variable), rows.shape))

  def __call__(self, iterator: Iterator[Nest]) -> list[Nest]:
    """Returns the steps' outputs, each with a leading axis of replicas.

    Training and testing give only the last step's, unless callbacks are
    asynchronous.
    """
    config = self._config
    system.state.replicas = config.replicas
    calls = config.steps_per_execution if config.mode == "predict" else 1
    run = (
      self._zero_outputs
      if system.only_compiles()
      else functools.partial(self._execute, iterator)
    )
    outputs = [
      tf.nest.map_structure(lambda y: y.numpy(), system.deliver(run()))
      for _ in range(calls)
    ]
    history, self._history = self._history, []
    return history or outputs


def get(
  model: Model, options: Settings, config: RunConfig, spec: Nest
) -> Program:
  """Returns the model's program, traced again if anything has changed."""
  frozen = [
    id(layer) for layer in model._flatten_layers() if not layer.trainable
  ]
  key = (config, spec, system.state.generation, frozen)
  traced_key, _ = options.programs.get(config.mode, (None, None))
  if traced_key != key:
    if config.pipeline:
      inputs = keras.utils.unpack_x_y_sample_weight(spec)[0]
      stages.refuse_lost_masks(model, config.pipeline, inputs, config.mode)
    options.programs[config.mode] = (
      key,
      Program(model, options.strategy, config, spec),
    )
  return options.programs[config.mode][1]
