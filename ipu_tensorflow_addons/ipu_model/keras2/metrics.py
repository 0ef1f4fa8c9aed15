"""Has Keras 3 take metrics, and report them, as Keras 2.6 does."""

from __future__ import annotations

from typing import Any, Callable

import keras
import tensorflow as tf

from ipu_tensorflow_addons.ipu_model import patching

_Original = Callable[..., Any]


def _order_results() -> None:
  """`evaluate` gives the losses first, and `metrics_names` names each value."""
  unordered = keras.Model.metrics.fget

  def metrics(model: Any) -> list[Any]:
    compiled = getattr(model, "_compile_loss", None)
    losses = [getattr(model, "_loss_tracker", None)]
    losses += getattr(compiled, "metrics", [])
    return sorted(unordered(model), key=lambda m: m not in losses)

  def names(model: Any) -> list[str]:
    compiled = getattr(model, "_compile_metrics", None)
    if compiled is not None and not compiled.built:
      return []
    return list(model.get_metrics_result())

  keras.Model.metrics = property(metrics)
  keras.Model.metrics_names = property(names)


def _accept_subclasses() -> None:
  def adopt_reset(cls: Any) -> None:
    if "reset_states" in vars(cls) and "reset_state" not in vars(cls):
      cls.reset_state = cls.reset_states

  def reset_states(metric: Any) -> None:
    # A subclass's `reset_states` calls this through `super()`, and is also its
    # `reset_state`, so that one must not be called again.
    for cls in type(metric).__mro__:
      if "reset_state" in vars(cls) and "reset_states" not in vars(cls):
        return vars(cls)["reset_state"](metric)
    return keras.metrics.Metric.reset_state(metric)

  keras.metrics.Metric.reset_states = reset_states
  patching.on_subclass(keras.metrics.Metric, adopt_reset)


def _accept_add_metric() -> None:
  @patching.around(keras.metrics.Metric, "__call__")
  def _(original: _Original, metric: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(metric, *args, **kwargs)
    if isinstance(result, tf.Tensor):
      result._keras2_metric = metric
    return result

  @patching.around(keras.layers.Layer, "add_metric")
  def _(
    original: _Original,
    layer: Any,
    value: Any,
    name: str | None = None,
    aggregation: str | None = None,
  ) -> None:
    if aggregation not in (None, "mean"):
      raise ValueError(f"`aggregation` must be 'mean', not {aggregation!r}.")
    source = getattr(value, "_keras2_metric", None)
    if source is not None:  # Its metric has counted it already.
      if source not in layer._metrics:
        layer._metrics.append(source)
      return None
    if name is None or isinstance(value, keras.KerasTensor):
      return original(layer)
    if all(metric.name != name for metric in layer._metrics):
      with tf.init_scope():
        layer._metrics.append(keras.metrics.Mean(name))
    next(m for m in layer._metrics if m.name == name).update_state(value)


def _log_the_rate_as_lr() -> None:
  def on_epoch_end(
    original: _Original, callback: Any, epoch: int, logs: Any = None
  ) -> None:
    original(callback, epoch, logs)
    if logs and "learning_rate" in logs:
      logs["lr"] = logs["learning_rate"]

  for name in ("LearningRateScheduler", "ReduceLROnPlateau"):
    callback = getattr(keras.callbacks, name)
    patching.around(callback, "on_epoch_end")(on_epoch_end)


def install() -> None:
  _order_results()
  _accept_subclasses()
  _accept_add_metric()
  _log_the_rate_as_lr()
