"""The step that one replica takes for one batch, short of the update."""

from __future__ import annotations

import collections
import contextlib
from typing import Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import (
  Layer,
  Model,
  Nest,
  Optimizer,
  Variable,
)
from ipu_tensorflow_addons.compat import (
  KERAS_3,
  layer_calls,
  models,
  tf_internals,
)
from ipu_tensorflow_addons.ipu_model.keras import call_graph
from ipu_tensorflow_addons.ipu_model.keras.run_configs import RunConfig
from ipu_tensorflow_addons.ipu_model.runtime import (
  capture,
  collectives,
  pipelines,
  tracing,
)


def take(
  model: Model, optimizer: Optimizer, config: RunConfig, batch: Nest
) -> tuple[list[tuple[tf.Tensor, Variable]], capture.Records, Nest]:
  """Returns gradients with weights, those captured, and logs or outputs."""
  with contextlib.ExitStack() as scopes:
    scopes.enter_context(call_graph.with_usable_name(model))
    if config.pipeline:
      scopes.enter_context(_StageRunner(config).recording())
    if config.mode != "train":
      step = getattr(model, f"{config.mode}_step")
      outputs = tracing.with_autograph(step)(batch)
      return (
        [],
        {},
        outputs if config.mode == "predict" else _pooled(model, outputs),
      )
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(batch)
    predictions = tracing.with_autograph(model)(x, training=True)
  with tracing.autograph_enabled():
    loss, logs = _loss_and_logs(model, x, y, predictions, sample_weight)
  weights = list(model.trainable_weights)
  with capture.collecting() as captured:
    gradients = _gradients(optimizer, loss, weights) if weights else []
  pairs = [
    (tf.convert_to_tensor(gradient), weight)
    for gradient, weight in zip(gradients, weights)
    if gradient is not None
  ]
  is_wanted = config.passes_captured_grads and capture.is_wanted_by(optimizer)
  return pairs, captured if is_wanted else {}, _pooled(model, logs)


def _pooled(model: Model, logs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
  """Returns logs that cover all the replicas, if the strategy counts them."""
  if tf.distribute.get_strategy().num_replicas_in_sync == 1:
    return logs
  state = [
    models.variable(v) for metric in model.metrics for v in metric.variables
  ]
  own = [variable.read_value() for variable in state]
  for variable, value in zip(state, own):
    variable.assign(collectives.all_sum(value))
  pooled = {**logs, **_results(model)}
  for variable, value in zip(state, own):
    variable.assign(value)
  return pooled


def _results(model: Model) -> dict[str, tf.Tensor]:
  logs = {}
  for metric in model.metrics:
    result = metric.result()
    logs.update(result if isinstance(result, dict) else {metric.name: result})
  return logs


def _loss_and_logs(
  model: Model, x: Nest, y: Nest, predictions: Nest, sample_weight: Nest
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
  """Does what comes between the call and the gradients in Keras's own step."""
  arguments = (x, y, predictions, sample_weight)
  if KERAS_3:
    loss = tracing.with_autograph(model._compute_loss)(
      *arguments, training=True
    )
    size = tf.shape(tf.nest.flatten(x)[0])[0]
    # Keras has divided it by the number of replicas that the strategy counts.
    whole = loss * tf.distribute.get_strategy().num_replicas_in_sync
    model._loss_tracker.update_state(whole, sample_weight=size)
  elif hasattr(model, "compute_loss"):  # From Keras 2.8.
    loss = tracing.with_autograph(model.compute_loss)(*arguments)
  else:
    loss = model.compiled_loss(y, predictions, sample_weight, model.losses)
    model.compiled_metrics.update_state(y, predictions, sample_weight)
    return loss, _results(model)
  return loss, tracing.with_autograph(model.compute_metrics)(*arguments)


def _gradients(
  optimizer: Optimizer, loss: tf.Tensor, weights: Sequence[Variable]
) -> Sequence[tf.Tensor | None]:
  """Asks the optimizer for the gradients. IPU Keras never calls `minimize`."""
  if hasattr(
    optimizer, "get_grads"
  ):  # Keras 2 has wrapped one of TensorFlow 1's.
    return [gradient for gradient, _ in optimizer.get_grads(loss, weights)]
  if hasattr(optimizer, "inner_optimizer") and KERAS_3 and not optimizer.built:
    with tf.init_scope():  # Until then it takes its scale for a constant.
      optimizer.build(weights)
  if not hasattr(optimizer, "get_gradients"):  # The new kind of Keras 2.11.
    return tf.gradients(loss, weights)
  return tracing.with_autograph(optimizer.get_gradients)(loss, weights)


class _StageRunner(layer_calls.Recorder):
  """Makes each call of a layer in its stage of the pipeline."""

  def __init__(self, config: RunConfig) -> None:
    super().__init__()
    self._config = config
    self._stages = pipelines.Stages()
    # By a layer's id, the stages of its calls that are yet to come.
    self._remaining: dict[int, list[int]] = collections.defaultdict(list)
    for layer, stage in config.pipeline:
      self._remaining[id(layer)].append(stage)

  def is_wanted(self, layer: Layer, callers: Sequence[Layer]) -> bool:
    return bool(self._remaining.get(id(layer)))

  def run(
    self, call: layer_calls.Call, call_method: layer_calls.CallMethod
  ) -> Nest:
    stage = self._remaining[id(call.layer)].pop(0)
    if self._config.mode == "train":
      _warn_of_moving_statistics(call.layer)
    if call.is_in_control_flow:  # No stage ends inside a loop or a branch.
      return call_method(call.layer, *call.args, **call.kwargs)
    return self._stages.run(
      stage,
      self._config.device_mapping[stage],
      lambda *args, **kwargs: call_method(call.layer, *args, **kwargs),
      call.args,
      call.kwargs,
    )


def _warn_of_moving_statistics(layer: Layer) -> None:
  for inner in getattr(layer, "_flatten_layers", list)():
    if (
      isinstance(inner, keras.layers.BatchNormalization)
      and 0 < inner.momentum < 1
    ):
      tf_internals.tf_logging.warn(
        f"The moving statistics of {inner.name} are updated only once for each "
        "group of a pipeline's batches, from the last of them."
      )
