"""Models the three classes of `ALSOptimizer` that make their own optimizer.

Each takes its stock optimizer's step on the unscaled gradient, with arithmetic
and slots in float32. That is what IPU Keras intends. Its own code rescales the
slots at every step, so that Adam's grow without bound.
"""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import (
  Config,
  LearningRate,
  Optimizer,
  Variable,
)
from ipu_tensorflow_addons.compat.optimizers import interface
from ipu_tensorflow_addons.ipu_model.keras import als_optimizer
from ipu_tensorflow_addons.keras import optimizers


class _Specialisation(als_optimizer.ALSOptimizer):
  """Takes the arguments of its optimizer, and then those of `ALSOptimizer`."""

  def __init__(
    self, opt: Optimizer, names: Sequence[str], /, *args: Any, **kwargs: Any
  ) -> None:
    factor = args[0] if args else kwargs.get("initial_loss_scaling_factor", 1)
    if factor < 1:
      raise ValueError(
        "loss_scale_factor must be greater than or equal to one."
      )
    als_optimizer.check_power_of_two("loss_scale_factor", factor)
    if len(args) <= len(als_optimizer.OPTIONS):  # The name comes after those.
      kwargs.setdefault("name", type(self).__name__)
    super().__init__(opt, *args, **kwargs)
    self._argument_names = tuple(names)
    with tf.init_scope():
      self._updates = self.add_weight(
        "updates", [], opt.iterations.dtype, "zeros", trainable=False
      )

  def _unscaled(
    self, pairs: Sequence[tuple[Any, Variable]], dtype: tf.DType | None = None
  ) -> list[tuple[tf.Tensor, Variable]]:
    return super()._unscaled(pairs, tf.float32)

  def _adapt(self, *args: Any) -> None:
    """Also advances the steps of its optimizer, once for each update."""
    super()._adapt(*args)
    self._opt.iterations.assign(self._updates)
    self._updates.assign_add(1)

  def _scaling_state(self) -> dict[str, tf.Variable]:
    return {**super()._scaling_state(), "updates": self._updates}

  def get_config(self) -> Config:
    inner = self._opt.get_config()
    arguments = {name: inner[name] for name in self._argument_names}
    return {"name": self._name, **arguments, **self._options()}

  @classmethod
  def from_config(
    cls, config: Config, custom_objects: dict[str, Any] | None = None
  ) -> Optimizer:
    return cls(**config)  # type: ignore[call-arg]


class ALSOptimizerSGD(_Specialisation):
  """Gradient descent with momentum, and automatic loss scaling."""

  def __init__(
    self,
    learning_rate: LearningRate = 0.01,
    momentum: float = 0.0,
    *args: Any,
    **kwargs: Any,
  ) -> None:
    opt = optimizers.SGDIpuOptimizer(
      learning_rate, momentum, momentum_accum_dtype=tf.float32
    )
    super().__init__(opt, ["learning_rate", "momentum"], *args, **kwargs)


class ALSOptimizerAdam(_Specialisation):
  """Adam, with automatic loss scaling."""

  def __init__(
    self,
    learning_rate: LearningRate = 0.001,
    beta_1: float = 0.9,
    beta_2: float = 0.999,
    epsilon: float = 1e-7,
    *args: Any,
    **kwargs: Any,
  ) -> None:
    opt = optimizers.AdamIpuOptimizer(
      learning_rate,
      beta_1,
      beta_2,
      epsilon,
      m_dtype=tf.float32,
      v_dtype=tf.float32,
    )
    names = ["learning_rate", "beta_1", "beta_2", "epsilon"]
    super().__init__(opt, names, *args, **kwargs)


class ALSOptimizerRMSProp(_Specialisation):
  """RMSProp, with automatic loss scaling."""

  def __init__(
    self,
    learning_rate: LearningRate = 0.001,
    rho: float = 0.9,
    momentum: float = 0.0,
    epsilon: float = 1e-7,
    centered: bool = False,
    *args: Any,
    **kwargs: Any,
  ) -> None:
    opt = _RMSProp(learning_rate, rho, momentum, epsilon, centered)
    names = ["learning_rate", "rho", "momentum", "epsilon", "centered"]
    super().__init__(opt, names, *args, **kwargs)


class _RMSProp(optimizers.IpuOptimizerBase):
  """Keras 2's RMSProp, in float32."""

  def __init__(
    self,
    learning_rate: LearningRate,
    rho: float,
    momentum: float,
    epsilon: float,
    centered: bool,
  ) -> None:
    super().__init__("RMSProp")
    self._set_hypers(learning_rate, {}, rho=rho, momentum=momentum)
    self.epsilon, self.centered = epsilon, centered
    self._has_momentum = bool(momentum)

  def get_slot_dtype(self, var: tf.Variable, slot_name: str) -> tf.DType:
    return tf.float32

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    self._add_slots(var_list, "rms")
    if self._has_momentum:
      self._add_slots(var_list, "momentum")
    if self.centered:
      self._add_slots(var_list, "mg")

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: interface.ApplyState | None = None,
  ) -> tf.Variable:
    rho, grad = self._get_hyper("rho", tf.float32), tf.cast(grad, tf.float32)

    def average(name: str, value: tf.Tensor) -> tf.Tensor:
      slot = self.get_slot(var, name)
      return tf.identity(slot.assign(rho * slot + (1 - rho) * value))

    variance = average("rms", tf.square(grad))
    if self.centered:
      variance -= tf.square(average("mg", grad))
    step = self._step_state(var, apply_state)["rate"] * grad
    if self._has_momentum:
      slot = self.get_slot(var, "momentum")
      kept = self._get_hyper("momentum", tf.float32) * slot
      step = slot.assign(kept + step / tf.sqrt(variance + self.epsilon))
    else:
      step /= tf.sqrt(variance) + self.epsilon
    return var.assign(tf.cast(tf.cast(var, tf.float32) - step, var.dtype))

  def get_config(self) -> Config:
    return self._config(
      ("learning_rate", "rho", "momentum"), "epsilon", "centered"
    )
