"""The traced steps of a model, with the arithmetic of IPU Keras.

Batches are dealt whole to the replicas. Each replica combines a group of
gradients, the replicas' results are summed, and there is one update. The
replicas share the weights, and take turns unless they exchange values.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import stages
from ipu_tensorflow_addons.ipu_model.ipu.ipu_strategy import IPUStrategyV1
from ipu_tensorflow_addons.ipu_model.keras.plans import Plan
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  replicas,
  system,
)


@contextlib.contextmanager
def _withheld_gradients(optimizer: Any) -> Iterator[list[Any]]:
  """Collects the pairs that `train_step` gives the optimizer, unapplied."""
  pairs: list[Any] = []
  if optimizer is not None:
    vars(optimizer)["apply_gradients"] = lambda given, *_, **__: pairs.extend(
      given
    )
  try:
    yield pairs
  finally:
    if optimizer is not None:
      del vars(optimizer)["apply_gradients"]


def _repeat(
  count: int, step: Callable[[tf.Tensor, Any], Any], state: Any
) -> Any:
  if count == 1:
    return step(tf.constant(0), state)
  return tf.while_loop(
    lambda index, _: index < count,
    lambda index, state: (index + 1, step(index, state)),
    (tf.constant(0), state),
    parallel_iterations=1,
  )[1]


def _zeros_like(tensors: Any) -> Any:
  return tf.nest.map_structure(lambda t: tf.zeros(t.shape, t.dtype), tensors)


class Program:
  """One execution: `steps_per_execution` batches for each replica."""

  def __init__(
    self, model: Any, strategy: IPUStrategyV1, plan: Plan, spec: Any
  ) -> None:
    self._model, self._strategy, self._plan = model, strategy, plan
    self._weights: Sequence[Any] = ()
    self._metric_variables: list[Any] = []
    self._history: list[Any] = []
    self.log_names: list[str] = []
    self._step = self._trace(spec)
    if plan.replicas > 1:
      # That trace made the metrics. Each replica needs its own state of them.
      self._metric_variables = [v for m in model.metrics for v in m.variables]
    if self._build_loss_scale() or plan.replicas > 1:
      self._step = self._trace(spec)
    self._exchanges = plan.replicas > 1 and replicas.depends_on_replica(
      self._step
    )
    _, self._outputs, states = self._step.structured_outputs
    self._states = [self._rows_for(state) for state in states]
    self._results = tf.nest.map_structure(self._rows_for, self._outputs)
    self._execute = tf.function(self._execution, autograph=False)

  def _build_loss_scale(self) -> bool:
    """Until Keras 3 builds the optimizer, a step takes the scale as fixed."""
    optimizer: Any = self._model.optimizer if self._weights else None
    if not hasattr(optimizer, "inner_optimizer") or getattr(
      optimizer, "built", True
    ):
      return False
    optimizer.build(self._weights)
    return True

  def _rows_for(self, tensor: tf.Tensor) -> tf.Variable:
    """Returns a variable with a row like `tensor` for each replica."""
    shape = [self._plan.replicas, *tensor.shape]
    return tf.Variable(tf.zeros(shape, tensor.dtype), trainable=False)

  def _trace(self, spec: Any) -> Any:
    model, mode = self._model, self._plan.mode
    step = replicas.with_autograph(getattr(model, f"{mode}_step"))

    def replica(batch: Any, states: Sequence[tf.Tensor]) -> Any:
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
      if self._plan.replicas * self._plan.group > 1:
        gradients = list(map(tf.convert_to_tensor, gradients))
      return gradients, outputs, list(map(tf.identity, self._metric_variables))

    states = [tf.TensorSpec(v.shape, v.dtype) for v in self._metric_variables]
    return tf.function(replica, autograph=False).get_concrete_function(
      spec, states
    )

  def _keep(
    self, replica: Any, outputs: Any, states: Sequence[tf.Tensor]
  ) -> None:
    rows = [*tf.nest.flatten(self._results), *self._states]
    for variable, value in zip(rows, [*tf.nest.flatten(outputs), *states]):
      variable[replica].assign(value)

  def _on_replicas(self, iterator: Any) -> tuple[list[Any], Any]:
    """Returns the sum of the replicas' gradients, and their stacked outputs."""
    count = self._plan.replicas
    if count == 1:
      gradients, outputs, _ = self._step(next(iterator), [])
      return gradients, tf.nest.map_structure(lambda y: y[None], outputs)

    def arguments(replica: Any) -> Any:
      return next(iterator), [rows[replica] for rows in self._states]

    def in_turn(replica: tf.Tensor, totals: list[tf.Tensor]) -> list[tf.Tensor]:
      gradients, *rest = self._step(*arguments(replica))
      self._keep(replica, *rest)
      return [total + gradient for total, gradient in zip(totals, gradients)]

    if self._exchanges:
      results = replicas.call(self._step, [arguments(r) for r in range(count)])
      for replica, (_, *rest) in enumerate(results):
        self._keep(replica, *rest)
      for variable, state in zip(self._metric_variables, results[-1][2]):
        variable.assign(state)
      totals = [
        tf.add_n(parts) for parts in zip(*(result[0] for result in results))
      ]
    else:
      totals = _repeat(count, in_turn, self._zero_gradients(None))
    return totals, tf.nest.map_structure(tf.identity, self._results)

  def _zero_gradients(self, dtype: Any) -> list[tf.Tensor]:
    return [
      tf.zeros(w.shape, accumulation.accumulator_dtype(dtype, w))
      for w in self._weights
    ]

  def _zero_outputs(self) -> Any:
    return _zeros_like(self._results)

  def _group(self, iterator: Any) -> Any:
    """Runs one update's worth of steps, and returns the replicas' logs."""
    plan = self._plan

    def step() -> tuple[list[Any], Any]:
      gradients, outputs = self._on_replicas(iterator)
      if plan.asynchronous:
        tf.numpy_function(self._record, tf.nest.flatten(outputs), [])
      return gradients, outputs

    def accumulate(index: tf.Tensor, state: Any) -> Any:
      gradients, logs = step()
      totals = [
        plan.reduction.add(t, g, index, plan.group)
        for t, g in zip(state[0], gradients)
      ]
      if plan.averages_logs:
        logs = tf.nest.map_structure(
          lambda a, b: a + b / plan.group, state[1], logs
        )
      return totals, logs

    if plan.group == 1:
      gradients, logs = step()
    else:
      start = self._zero_gradients(plan.accumulator_dtype), self._zero_outputs()
      totals, logs = _repeat(plan.group, accumulate, start)
      gradients = [tf.cast(t, w.dtype) for t, w in zip(totals, self._weights)]
    if gradients:
      with self._strategy.replica_scope(), system.tracing_with(
        identical_replicas=plan.replicas
      ):
        update = replicas.with_autograph(self._model.optimizer.apply_gradients)
        update(list(zip(gradients, self._weights)))
    return logs

  def _execution(self, iterator: Any) -> Any:
    plan = self._plan
    if plan.mode == "predict":
      return self._on_replicas(iterator)[1]
    groups = plan.steps_per_execution // plan.group
    return _repeat(
      groups, lambda *_: self._group(iterator), self._zero_outputs()
    )

  def _record(self, *arrays: np.ndarray) -> None:
    self._history.append(
      tf.nest.pack_sequence_as(self._outputs, list(map(np.array, arrays)))
    )

  def reset_metrics(self) -> None:
    self._model.reset_metrics()
    for rows, variable in zip(self._states, self._metric_variables):
      rows.assign(tf.broadcast_to(tf.identity(variable), rows.shape))

  def __call__(self, iterator: Any) -> list[Any]:
    """Returns the steps' outputs, each with a leading axis of replicas.

    Training and testing give only the last step's, unless callbacks are
    asynchronous.
    """
    plan = self._plan
    system.state.replicas = plan.replicas
    calls = plan.steps_per_execution if plan.mode == "predict" else 1
    run = (
      self._zero_outputs
      if system.only_compiles()
      else functools.partial(self._execute, iterator)
    )
    outputs = [
      tf.nest.map_structure(lambda y: y.numpy(), run()) for _ in range(calls)
    ]
    history, self._history = self._history, []
    return history or outputs


def get(model: Any, options: Any, plan: Plan, spec: Any) -> Program:
  """Returns the model's program, traced again if anything has changed."""
  frozen = [
    id(layer) for layer in model._flatten_layers() if not layer.trainable
  ]
  key = (plan, spec, system.state.generation, frozen)
  if options.programs.get(plan.mode, (None,))[0] != key:
    if plan.calls:
      inputs = keras.utils.unpack_x_y_sample_weight(spec)[0]
      stages.refuse_lost_masks(model, plan.calls, inputs, plan.mode)
    options.programs[plan.mode] = (
      key,
      Program(model, options.strategy, plan, spec),
    )
  return options.programs[plan.mode][1]
