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

  keras.metrics.Metric.reset_states = lambda metric: metric.reset_state()
  patching.on_subclass(keras.metrics.Metric, adopt_reset)


def _accept_add_metric() -> None:
  @patching.around(keras.layers.Layer, "add_metric")
  def _(
    original: _Original, layer: Any, value: Any, name: Any = None, **_: Any
  ) -> None:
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
