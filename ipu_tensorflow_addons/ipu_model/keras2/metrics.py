"""Has Keras 3 take metrics, and report them, as Keras 2.6 does."""

from __future__ import annotations

import inspect
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import KERAS_3, patching


@patching.changes("keras.Model.metrics", when=KERAS_3)
def put_losses_first() -> None:
  """Keras 2's `evaluate` returns the losses before the other metrics."""
  unordered_metrics = keras.Model.metrics.fget

  def metrics(model: keras.Model) -> list[keras.Metric]:
    compiled = getattr(model, "_compile_loss", None)
    losses = [getattr(model, "_loss_tracker", None)]
    losses += getattr(compiled, "metrics", [])
    return sorted(
      unordered_metrics(model), key=lambda metric: metric not in losses
    )

  keras.Model.metrics = property(metrics)


@patching.changes("keras.Model.metrics_names", when=KERAS_3)
def name_each_result() -> None:
  """Keras 2 names each result, where Keras 3 says only `compile_metrics`."""

  def metrics_names(model: keras.Model) -> list[str]:
    compiled = getattr(model, "_compile_metrics", None)
    if compiled is not None and not compiled.built:
      return []
    return list(model.get_metrics_result())

  keras.Model.metrics_names = property(metrics_names)


@patching.adds("keras.metrics.Metric.reset_states", when=KERAS_3)
def reset_states(metric: keras.Metric) -> None:
  """Keras 2 has this second name for `reset_state`."""
  # A subclass's `reset_states` calls this through `super()`. It is also that
  # subclass's `reset_state`, which must therefore not be called again.
  for cls in type(metric).__mro__:
    if "reset_state" in vars(cls) and "reset_states" not in vars(cls):
      vars(cls)["reset_state"](metric)
      return
  keras.metrics.Metric.reset_state(metric)


@patching.changes("keras.metrics.Metric.reset_state", when=KERAS_3)
def call_overrides_of_reset_states() -> None:
  """Keras 2 resets a metric with its `reset_states`, if it defines that."""

  def alias(cls: Any) -> None:
    if "reset_states" in vars(cls) and "reset_state" not in vars(cls):
      cls.reset_state = cls.reset_states

  patching.on_subclass(keras.metrics.Metric, alias)


@patching.wraps("keras.metrics.Metric.__call__", when=KERAS_3)
def mark_results(
  call: patching.Function, metric: keras.Metric, *args: Any, **kwargs: Any
) -> _typing.Nest:
  """`add_metric` has to tell a metric's result from any other tensor."""
  result = call(metric, *args, **kwargs)
  if isinstance(result, tf.Tensor):
    result._keras2_metric = metric
  return result


@patching.wraps("keras.layers.Layer.add_metric", when=KERAS_3)
def add_metric(
  refuse: patching.Function,
  layer: keras.Layer,
  value: _typing.TensorLike,
  name: str | None = None,
  aggregation: str | None = None,
) -> None:
  """Keras 2 reports the mean of what a layer's `call` gives to `add_metric`."""
  if aggregation not in (None, "mean"):
    raise ValueError(f"`aggregation` must be 'mean', not {aggregation!r}.")
  source = getattr(value, "_keras2_metric", None)
  if source is not None:  # That metric has counted the value already.
    if source not in layer._metrics:
      layer._metrics.append(source)
  elif name is None or isinstance(value, keras.KerasTensor):
    refuse(layer)
  else:
    _mean_named(layer, name).update_state(value)


def _mean_named(layer: keras.Layer, name: str) -> keras.Metric:
  """Returns a layer's metric of this name, adding a mean if it has none."""
  for metric in layer._metrics:
    if metric.name == name:
      return metric
  with tf.init_scope():
    mean = keras.metrics.Mean(name)
  layer._metrics.append(mean)
  return mean


@patching.wraps("keras.src.losses.loss:reduce_values", when=KERAS_3)
def share_a_scalar_loss_among_replicas(
  reduce: patching.Function, values: tf.Tensor, *args: Any, **kwargs: Any
) -> tf.Tensor:
  """Keras 3 divides a mean loss by the replicas only if it is not a scalar."""
  loss = reduce(values, *args, **kwargs)
  replicas = tf.distribute.get_strategy().num_replicas_in_sync
  if not (replicas > 1 and values.shape == ()):
    return loss
  given = inspect.signature(reduce).bind(values, *args, **kwargs).arguments
  is_mean = given.get("reduction", "mean") not in (None, "none", "sum")
  return loss / replicas if is_mean else loss
