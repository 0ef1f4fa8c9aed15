"""Keras 2's `OptimizerV2`, `Adam` and `SGD`, as bases for programs' classes.

They have Keras 2's arithmetic, and put its coefficients in `apply_state` under
its names, since a subclass's hooks read them from there.
"""

from __future__ import annotations

from typing import Any, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.optimizers import base
from ipu_tensorflow_addons.compat.optimizers.interface import ApplyState

# Stored configs of subclasses can hold these, which never had an effect here.
_IGNORED_IN_CONFIGS = (
  "optimizer_compute_precisions",
  "outline_apply_gradients",
  "outline_apply_gradients_kwargs",
)


class _AnyOptimizer(type(base.Optimizer)):  # type: ignore[misc]
  """Makes every optimizer an instance of `OptimizerV2`, as it is in Keras 2."""

  def __instancecheck__(cls, instance: object) -> bool:
    if cls is OptimizerV2:
      return isinstance(instance, keras.optimizers.Optimizer)
    return super().__instancecheck__(instance)


class OptimizerV2(base.Optimizer, metaclass=_AnyOptimizer):
  """The base of an optimizer that a program writes with Keras 2's hooks."""

  def _set_hypers(
    self,
    learning_rate: _typing.LearningRate,
    options: dict[str, Any],
    **others: Any,
  ) -> None:
    """Sets the rate, which `lr` overrides, the decay and any others."""
    self._set_hyper("learning_rate", options.get("lr", learning_rate))
    self._set_hyper("decay", self._initial_decay)
    for name, value in others.items():
      self._set_hyper(name, value)

  def _config(self, hypers: Sequence[str], *attributes: str) -> _typing.Config:
    """Returns the base config with these hyperparameters and attributes."""
    config = OptimizerV2.get_config(self)
    for name in ("learning_rate", "decay", *hypers):
      config[name] = self._serialize_hyperparameter(name)
    for name in attributes:
      config[name] = serialization.plain(getattr(self, name))
    return config

  def get_config(self) -> _typing.Config:
    return serialization.plain(super().get_config())

  @classmethod
  def from_config(
    cls, config: _typing.Config, custom_objects: dict[str, Any] | None = None
  ) -> OptimizerV2:
    config = {k: v for k, v in config.items() if k not in _IGNORED_IN_CONFIGS}
    return super().from_config(config, custom_objects)


class Adam(OptimizerV2, keras.optimizers.Adam):
  """Keras 2's Adam."""

  def __init__(
    self,
    learning_rate: _typing.LearningRate = 0.001,
    beta_1: _typing.TensorLike = 0.9,
    beta_2: _typing.TensorLike = 0.999,
    epsilon: float = 1e-7,
    amsgrad: bool = False,
    name: str = "Adam",
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    self._set_hypers(learning_rate, kwargs, beta_1=beta_1, beta_2=beta_2)
    self.epsilon = epsilon
    self.amsgrad = amsgrad

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    self._add_slots(var_list, "m", "v")
    if self.amsgrad:
      self._add_slots(var_list, "vhat")

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: ApplyState
  ) -> None:
    super()._prepare_local(var_device, var_dtype, apply_state)
    state = apply_state[var_device, var_dtype]
    step = tf.cast(self.iterations + 1, var_dtype)
    beta_1 = tf.identity(self._get_hyper("beta_1", var_dtype))
    beta_2 = tf.identity(self._get_hyper("beta_2", var_dtype))
    beta_1_power, beta_2_power = beta_1**step, beta_2**step
    bias_correction = tf.sqrt(1 - beta_2_power) / (1 - beta_1_power)
    state.update(
      lr=state["lr_t"] * bias_correction,
      epsilon=tf.constant(self.epsilon, var_dtype),
      beta_1_t=beta_1,
      beta_1_power=beta_1_power,
      one_minus_beta_1_t=1 - beta_1,
      beta_2_t=beta_2,
      beta_2_power=beta_2_power,
      one_minus_beta_2_t=1 - beta_2,
    )

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: ApplyState | None = None,
  ) -> tf.Variable:
    state = self._step_state(var, apply_state)
    m, v = self.get_slot(var, "m"), self.get_slot(var, "v")
    m.assign_add((grad - m) * state["one_minus_beta_1_t"])
    v.assign_add((grad**2 - v) * state["one_minus_beta_2_t"])
    if self.amsgrad:
      v_hat = self.get_slot(var, "vhat")
      v = v_hat.assign(tf.maximum(v_hat, v))
    return var.assign_sub(state["lr"] * m / (tf.sqrt(v) + state["epsilon"]))

  def get_config(self) -> _typing.Config:
    return self._config(("beta_1", "beta_2"), "epsilon", "amsgrad")


class SGD(OptimizerV2, keras.optimizers.SGD):
  """Keras 2's gradient descent, with momentum if that is not 0."""

  def __init__(
    self,
    learning_rate: _typing.LearningRate = 0.01,
    momentum: _typing.TensorLike = 0.0,
    nesterov: bool = False,
    name: str = "SGD",
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    self._set_hypers(learning_rate, kwargs, momentum=momentum)
    # Subclasses read this flag, under Keras 2's name for it.
    self._momentum = tf.is_tensor(momentum) or bool(momentum)
    self.nesterov = nesterov

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    if self._momentum:
      self._add_slots(var_list, "momentum")

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: ApplyState
  ) -> None:
    super()._prepare_local(var_device, var_dtype, apply_state)
    momentum = tf.identity(self._get_hyper("momentum", var_dtype))
    apply_state[var_device, var_dtype]["momentum"] = momentum

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: ApplyState | None = None,
  ) -> tf.Variable:
    state = self._step_state(var, apply_state)
    descent = -state["lr_t"] * grad
    if not self._momentum:
      return var.assign_add(descent)
    slot = self.get_slot(var, "momentum")
    velocity = slot.assign(state["momentum"] * slot + descent)
    if self.nesterov:
      return var.assign_add(state["momentum"] * velocity + descent)
    return var.assign_add(velocity)

  def get_config(self) -> _typing.Config:
    return self._config(("momentum",), "nesterov")
