"""Runs subclasses of stock optimizers that use Keras 2's hooks, on Keras 3.

Keras 3 never calls the hooks, so such a subclass would train as its base does.
It is given another base, which has Keras 2's arithmetic and coefficients.
"""

from __future__ import annotations

from typing import Any, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat.optimizers import on_keras3, weight_decay
from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.keras.optimizers.ipu_optimizer_base import (
  IpuOptimizerBase,
)

_HOOKS = (
  "_create_slots",
  "_prepare_local",
  "_resource_apply_dense",
  "_resource_apply_sparse",
  "_transform_gradients",
)
# These belong before the replicas' sum, which the model makes first.
_UNCALLED = (
  "_aggregate_gradients",
  "_compute_gradients",
  "_get_gradients",
  "_transform_loss",
  "_transform_unaggregated_gradients",
)


class _Adam(IpuOptimizerBase, keras.optimizers.Adam):
  def __init__(
    self,
    learning_rate: Any = 0.001,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: float = 1e-7,
    amsgrad: bool = False,
    name: str = "Adam",
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    self._set_hypers(learning_rate, kwargs, beta_1=beta_1, beta_2=beta_2)
    self.epsilon, self.amsgrad = epsilon, amsgrad

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    self._add_slots(var_list, "m", "v", *(["vhat"] if self.amsgrad else []))

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: Any
  ) -> None:
    super()._prepare_local(var_device, var_dtype, apply_state)
    state = apply_state[var_device, var_dtype]
    for name in ("beta_1", "beta_2"):
      beta = tf.identity(self._get_hyper(name, var_dtype))
      state[f"{name}_t"], state[f"one_minus_{name}_t"] = beta, 1 - beta
      state[f"{name}_power"] = beta ** tf.cast(self.iterations + 1, var_dtype)
    debias = tf.sqrt(1 - state["beta_2_power"]) / (1 - state["beta_1_power"])
    state["lr"] = state["lr_t"] * debias
    state["epsilon"] = tf.constant(self.epsilon, var_dtype)

  def _resource_apply_dense(
    self, grad: tf.Tensor, var: tf.Variable, apply_state: Any = None
  ) -> Any:
    state = self._step_state(var, apply_state)
    m, v = self.get_slot(var, "m"), self.get_slot(var, "v")
    m.assign_add((grad - m) * state["one_minus_beta_1_t"])
    v.assign_add((grad**2 - v) * state["one_minus_beta_2_t"])
    if self.amsgrad:
      largest = self.get_slot(var, "vhat")
      v = largest.assign(tf.maximum(largest, v))
    return var.assign_sub(state["lr"] * m / (tf.sqrt(v) + state["epsilon"]))

  def get_config(self) -> dict[str, Any]:
    hypers = ("learning_rate", "decay", "beta_1", "beta_2")
    return self._config(hypers, "epsilon", "amsgrad")


class _SGD(IpuOptimizerBase, keras.optimizers.SGD):
  def __init__(
    self,
    learning_rate: Any = 0.01,
    momentum: Any = 0.0,
    nesterov: bool = False,
    name: str = "SGD",
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    self._set_hypers(learning_rate, kwargs, momentum=momentum)
    self._momentum = tf.is_tensor(momentum) or bool(momentum)
    self.nesterov = nesterov

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    if self._momentum:
      self._add_slots(var_list, "momentum")

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: Any
  ) -> None:
    super()._prepare_local(var_device, var_dtype, apply_state)
    momentum = tf.identity(self._get_hyper("momentum", var_dtype))
    apply_state[var_device, var_dtype]["momentum"] = momentum

  def _resource_apply_dense(
    self, grad: tf.Tensor, var: tf.Variable, apply_state: Any = None
  ) -> Any:
    state = self._step_state(var, apply_state)
    descent = -state["lr_t"] * grad
    if not self._momentum:
      return var.assign_add(descent)
    slot = self.get_slot(var, "momentum")
    velocity = slot.assign(state["momentum"] * slot + descent)
    return var.assign_add(
      state["momentum"] * velocity + descent if self.nesterov else velocity
    )

  def get_config(self) -> dict[str, Any]:
    return self._config(("learning_rate", "decay", "momentum"), "nesterov")


_BASES = {
  keras.optimizers.Adam: _Adam,
  keras.optimizers.SGD: _SGD,
  keras.optimizers.Optimizer: IpuOptimizerBase,
}


def _refuse(cls: Any, reason: str) -> None:
  def refuse(*_args: Any, **_kwargs: Any) -> None:
    raise NotImplementedError(f"{cls.__name__} {reason}, or use Keras 2.")

  cls.__init__ = refuse


def _rebase(cls: Any) -> None:
  uncalled = [name for name in _UNCALLED if patching.is_overridden(cls, name)]
  if uncalled:
    _refuse(
      cls,
      f"overrides {uncalled}, which Keras 3 never calls in time. Use "
      "`gradient_transformers` or `LossScaleOptimizer`",
    )
  hooks = [name for name in _HOOKS if hasattr(cls, name)]
  if not hooks or issubclass(cls, on_keras3.Optimizer):
    return
  stock = next(c for c in cls.__mro__ if c.__module__.startswith("keras."))
  if stock in _BASES:
    others = (base for base in cls.__bases__ if base is not stock)
    cls.__bases__ = (*others, _BASES[stock])
    weight_decay.watch_constructor(cls)
  else:
    _refuse(
      cls,
      f"overrides {hooks}, which Keras 3's {stock.__name__} never calls. "
      "Derive it from Adam, SGD or Optimizer",
    )


def install() -> None:
  patching.on_subclass(keras.optimizers.Optimizer, _rebase)
