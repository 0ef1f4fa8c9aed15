"""Models `keras.ipu.optimizers.optimizer_v2_wrapper`, the wrappers' base."""

from __future__ import annotations

import inspect
from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Config, Optimizer, Variable
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.compat.optimizers import base, interface
from ipu_tensorflow_addons.ipu_model.ipu.optimizers import ipu_optimizer

_CLIPS = ("clipnorm", "clipvalue", "global_clipnorm")


class _OptimizerV2Wrapper(base.Optimizer):
  """An optimizer whose steps are made of the parts of another.

  It has two defects of IPU Keras's. Only its own `iterations` advances, so the
  other's schedule and bias correction stay at the first step. And to wrap an
  optimizer turns off its clipping, which can be set again afterwards.
  """

  def __init__(
    self, opt: Optimizer, name: str | None = None, **kwargs: Any
  ) -> None:
    if getattr(opt, "use_ema", False):
      raise NotImplementedError(
        f"{type(self).__name__} would never update the averages of `use_ema`. "
        "Use the model's `set_gradient_accumulation_options` in its place."
      )
    if hasattr(opt, "inner_optimizer"):
      raise ValueError(
        f"{type(self).__name__} cannot wrap a LossScaleOptimizer. Put that one "
        "around it instead."
      )
    super().__init__(name or type(self).__name__.lstrip("_"), **kwargs)
    self._opt = opt
    for clip in _CLIPS:
      setattr(opt, clip, kwargs.get(clip))

  # What is passed on to the other.

  def _forwarded_names(self) -> set[str]:
    inner = vars(self).get("_opt")
    if inner is None:
      return set()
    if isinstance(inner, _OptimizerV2Wrapper):
      return inner._forwarded_names()
    # A stock optimizer of Keras 3's keeps them as plain attributes.
    arguments = inspect.signature(type(inner)).parameters
    hypers = getattr(inner, "_hyper", None) or vars(inner).keys() & arguments
    return {*hypers, *_CLIPS, "learning_rate", "lr"} - {"name"}

  def __getattribute__(self, name: str) -> Any:
    if name in (*_CLIPS, "learning_rate", "lr") and "_opt" in vars(self):
      return getattr(self._opt, name)
    try:
      return super().__getattribute__(name)
    except AttributeError:
      if name.startswith("_") or name not in self._forwarded_names():
        raise
      return getattr(self._opt, name)

  def __setattr__(self, name: str, value: Any) -> None:
    if not name.startswith("_") and name in self._forwarded_names():
      setattr(self._opt, name, value)
    else:
      super().__setattr__(name, value)

  def __dir__(self) -> list[str]:
    names = {*super().__dir__(), *self._forwarded_names()}
    # A checkpoint stores the slots of each object that lists this method, and
    # on Keras 3 it reaches the inner optimizer too.
    return sorted(names - {"get_slot_names"} if KERAS_3 else names)

  def add_slot(self, *args: Any, **kwargs: Any) -> tf.Variable:
    return self._opt.add_slot(*args, **kwargs)

  def get_slot(self, var: tf.Variable, slot_name: str) -> tf.Variable:
    return self._opt.get_slot(var, slot_name)

  def get_slot_names(self) -> list[str]:
    return self._opt.get_slot_names() if self._has_hooks() else []

  def get_weights(self) -> list[np.ndarray]:
    return self._opt.get_weights()

  def set_weights(self, weights: Sequence[np.ndarray]) -> None:
    self._opt.set_weights(weights)

  @property
  def weights(self) -> list[Variable]:
    return self._opt.weights if self._has_hooks() else self._opt.variables

  @property
  def variables(self) -> Any:
    return interface.CallableList(self.weights)

  def preprocess_gradients(
    self, grad: tf.Tensor, var: tf.Variable
  ) -> tuple[tf.Tensor, tf.Variable]:
    """Returns the pair, or what a wrapper inside makes of it."""
    if isinstance(self._opt, _OptimizerV2Wrapper):
      return self._opt.preprocess_gradients(grad, var)
    return grad, var

  # The parts of a step. Keras 3's own optimizers have other hooks for them.

  def _has_hooks(self) -> bool:
    return hasattr(self._opt, "_resource_apply_dense")

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    if self._has_hooks():
      if KERAS_3:  # Or a checkpoint would meet each weight in two forms.
        var_list = [
          self._state.weights.get(self._var_key(v), v) for v in var_list
        ]
      self._opt._create_all_weights(var_list)
    elif not self._opt.built:
      self._opt.build(var_list)

  def _prepare(self, var_list: Sequence[tf.Variable]) -> interface.ApplyState:
    if self._has_hooks():
      return self._opt._prepare(var_list)
    if isinstance(self._opt, tf.keras.optimizers.Nadam):
      # It decays its momentum here.
      self._opt._backend_update_step([], [], 0.0)
    return {}

  def _aggregate_gradients(
    self, grads_and_vars: interface.GradientsAndVariables
  ) -> interface.GradientsAndVariables:
    return interface.aggregate(self._opt, grads_and_vars)

  def _transform_gradients(
    self, grads_and_vars: interface.GradientsAndVariables
  ) -> interface.GradientsAndVariables:
    if self._has_hooks():
      return self._opt._transform_gradients(grads_and_vars)
    gradients, variables = zip(*grads_and_vars)
    clipped = self._opt._clip_gradients(list(gradients))
    pairs = list(zip(clipped, variables))
    return interface.run_gradient_transformers(self._opt, pairs)

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: interface.ApplyState | None = None,
  ) -> Any:
    if self._has_hooks():
      hook = self._opt._resource_apply_dense
      return interface.call_hook(hook, grad, var, apply_state=apply_state)
    if self._opt.weight_decay is not None and self._opt._use_weight_decay(var):
      rate = self._opt.learning_rate * self._opt.weight_decay
      var.assign_sub(var * tf.cast(rate, var.dtype))
    return self._opt.update_step(grad, var, self._opt.learning_rate)

  # The config.

  def get_config(self) -> Config:
    return {
      "name": self._name,
      "inner_optimizer_config": self._opt.get_config(),
      "inner_optimizer_type": type(self._opt),
    }

  @classmethod
  def from_config(
    cls, config: Config, custom_objects: dict[str, Any] | None = None
  ) -> Optimizer:
    return cls._from_wrapped_config(config)

  @classmethod
  def _from_wrapped_config(cls, config: Config) -> Optimizer:
    options = dict(config)
    for key in ("inner_optimizer_config", "inner_optimizer_type"):
      if key not in options:
        raise ValueError(f"The config of {cls.__name__} must contain {key}.")
    kind = options.pop("inner_optimizer_type")
    if not ipu_optimizer.is_optimizer_v2(kind) or not callable(kind):
      raise ValueError(
        f"inner_optimizer_type must be a class derived from Keras OptimizerV2, "
        f"but is {kind!r}."
      )
    return cls(
      kind.from_config(options.pop("inner_optimizer_config")), **options
    )
