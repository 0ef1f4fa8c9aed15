"""Has Keras 3's own optimizers accept what programs for 2.6 write."""

from __future__ import annotations

from typing import Any, Callable

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat.optimizers import on_keras3, update_step
from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.keras2 import resuming
from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base

_Original = Callable[..., Any]
_Optimizer = keras.optimizers.Optimizer
_LossScale = keras.optimizers.LossScaleOptimizer

# The steps after which a fixed loss scale grows.
_NEVER = 2**62

_MODULES = {
  "adadelta": "Adadelta",
  "adagrad": "Adagrad",
  "adam": "Adam",
  "adamax": "Adamax",
  "ftrl": "Ftrl",
  "gradient_descent": "SGD",
  "nadam": "Nadam",
  "rmsprop": "RMSprop",
}


class _TensorFlow1Optimizer(ipu_optimizer_base.IpuOptimizerBase):
  def __init__(self, optimizer: tf.compat.v1.train.Optimizer) -> None:
    super().__init__(optimizer.get_name())
    self.optimizer = optimizer

  def _backend_update_step(
    self, grads: Any, variables: Any, learning_rate: Any
  ) -> None:
    self.optimizer.apply_gradients(
      [(g, v.value) for g, v in zip(grads, variables)]
    )


def _decayed(optimizer: Any, rate: Any) -> Any:
  decay = getattr(optimizer, "_initial_decay", 0)
  if not decay:
    return rate
  return rate / (1 + decay * tf.cast(optimizer.iterations, tf.float32))


def _accept_arguments() -> None:
  @patching.around(_Optimizer, "__init__")
  def _(original: _Original, self: Any, *args: Any, **kwargs: Any) -> None:
    transformers = kwargs.pop("gradient_transformers", None)
    decay = kwargs.pop("decay", None)
    if "lr" in kwargs:
      kwargs["learning_rate"] = kwargs.pop("lr")
    if isinstance(kwargs.get("learning_rate"), int):
      kwargs["learning_rate"] = float(kwargs["learning_rate"])
    original(self, *args, **kwargs)
    self.gradient_transformers = list(transformers or ())
    self._initial_decay = decay or 0.0

  @patching.around(_Optimizer, "get_config")
  def _(original: _Original, self: Any) -> dict[str, Any]:
    decay = getattr(self, "_initial_decay", 0)
    return {**original(self), **({"decay": decay} if decay else {})}

  @patching.around(_Optimizer, "_backend_update_step")
  def _(
    original: _Original, self: Any, grads: Any, variables: Any, rate: Any
  ) -> None:
    pairs = list(zip(grads, variables))
    for transform in getattr(self, "gradient_transformers", ()):
      pairs = list(transform(pairs))
    pairs = [(update_step.with_unique_rows(g), v) for g, v in pairs]
    original(self, *map(list, zip(*pairs)), _decayed(self, rate))


def _add_methods() -> None:
  def get_hyper(self: Any, name: str, dtype: Any = None) -> Any:
    return tf.cast(getattr(self, name), dtype) if dtype else getattr(self, name)

  def minimize(
    self: Any,
    loss: Any,
    var_list: Any,
    grad_loss: Any = None,
    name: str | None = None,
    tape: tf.GradientTape | None = None,
  ) -> Any:
    pairs = update_step.gradients_of(self, loss, var_list, grad_loss, tape)
    return self.apply_gradients(pairs, name=name)

  def scale_loss(original: _Original, self: Any, loss: Any) -> Any:
    # `fit` calls this where Keras 2's calls `minimize`.
    if not isinstance(self, update_step.WithHooks):
      base = _LossScale if isinstance(self, _LossScale) else _Optimizer
      update_step.refuse_if_bypassed(self, base)
    return original(self, loss)

  patching.around(_Optimizer, "scale_loss")(scale_loss)
  patching.around(_LossScale, "scale_loss")(scale_loss)
  _Optimizer._set_hyper = lambda self, name, value: setattr(self, name, value)
  _Optimizer._get_hyper = get_hyper
  _Optimizer._decayed_lr = lambda self, dtype: tf.cast(
    _decayed(self, self.learning_rate), dtype
  )
  _Optimizer.minimize = minimize
  _Optimizer.get_weights = on_keras3.Optimizer.get_weights
  _Optimizer.lr = property(
    lambda self: (
      self._hyper["learning_rate"]
      if hasattr(self, "_hyper")
      else self.learning_rate
    ),
    lambda self, value: setattr(self, "learning_rate", value),
  )

  @patching.around(_Optimizer, "apply_gradients")
  def _(
    original: _Original,
    self: Any,
    grads_and_vars: Any,
    name: str | None = None,
    experimental_aggregate_gradients: bool = True,
  ) -> Any:
    if experimental_aggregate_gradients:
      return original(self, grads_and_vars)
    updater = vars(getattr(self, "inner_optimizer", self))
    updater["_all_reduce_sum_gradients"] = list
    try:
      return original(self, grads_and_vars)
    finally:
      del updater["_all_reduce_sum_gradients"]


def _accept_loss_scaling() -> None:
  @patching.around(_LossScale, "__init__")
  def _(
    original: _Original,
    self: Any,
    inner_optimizer: Any,
    *args: Any,
    **kwargs: Any,
  ) -> None:
    if args and isinstance(args[0], bool):  # Keras 3 starts with the scale.
      names = ("dynamic", "initial_scale", "dynamic_growth_steps")
      kwargs, args = {**dict(zip(names, args)), **kwargs}, ()
    kwargs = {key: value for key, value in kwargs.items() if value is not None}
    dynamic = kwargs.pop(
      "dynamic", kwargs.get("dynamic_growth_steps") != _NEVER
    )
    if not dynamic:  # The scale never grows, and no step ever shrinks it.
      kwargs["dynamic_growth_steps"] = _NEVER
    original(self, inner_optimizer, *args, **kwargs)
    if not dynamic:
      self.check_finite = lambda grads: tf.constant(True)

  def scale(self: Any) -> tf.Tensor:
    return tf.convert_to_tensor(
      self.dynamic_scale if self.built else float(self.initial_scale)
    )

  def rescaled(gradient: Any, factor: tf.Tensor) -> Any:
    if gradient is None:
      return None
    return tf.convert_to_tensor(gradient) * tf.cast(factor, gradient.dtype)

  def get_unscaled_gradients(self: Any, grads: Any) -> list[Any]:
    vars(self)["_takes_unscaled"] = True
    return [rescaled(gradient, 1 / scale(self)) for gradient in grads]

  def apply_gradients(
    self: Any, grads_and_vars: Any, *args: Any, **kwargs: Any
  ) -> Any:
    # Keras 3 unscales whatever it is given.
    if vars(self).pop("_takes_unscaled", False):
      grads_and_vars = [
        (rescaled(g, scale(self)), v) for g, v in grads_and_vars
      ]
    return _Optimizer.apply_gradients(self, grads_and_vars, *args, **kwargs)

  def minimize(self: Any, loss: Any, var_list: Any, **kwargs: Any) -> Any:
    kwargs["grad_loss"] = tf.cast(
      scale(self), getattr(loss, "dtype", tf.float32)
    )
    return _Optimizer.minimize(self, loss, var_list, **kwargs)

  _LossScale.loss_scale = property(scale)
  _LossScale.get_scaled_loss = lambda self, loss: rescaled(loss, scale(self))
  _LossScale.get_unscaled_gradients = get_unscaled_gradients
  _LossScale.apply_gradients = apply_gradients
  _LossScale.minimize = minimize


def install() -> None:
  _accept_arguments()
  _add_methods()
  _accept_loss_scaling()
  resuming.install()

  @patching.around(keras.Model, "compile")
  def _(
    original: _Original,
    model: Any,
    optimizer: Any = "rmsprop",
    *args: Any,
    **kwargs: Any,
  ) -> None:
    if isinstance(optimizer, tf.compat.v1.train.Optimizer):
      with model.distribute_strategy.scope():
        optimizer = _TensorFlow1Optimizer(optimizer)
    original(model, optimizer, *args, **kwargs)

  patching.module(
    "keras.optimizer_v2.optimizer_v2",
    OptimizerV2=ipu_optimizer_base.IpuOptimizerBase,
  )
  patching.provide(
    "keras.optimizer_v2.learning_rate_schedule", keras.optimizers.schedules
  )
  for module, name in _MODULES.items():
    patching.module(
      f"keras.optimizer_v2.{module}", **{name: getattr(keras.optimizers, name)}
    )
