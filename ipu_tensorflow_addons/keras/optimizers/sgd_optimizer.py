"""Gradient descent."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import optimizer, serialization
from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base
from ipu_tensorflow_addons.ops import update_rules


@serialization.register
class SGDIpuOptimizer(ipu_optimizer_base.IpuOptimizerBase, optimizer.stock.SGD):
  """Stock Keras's SGD, with a choice of precision for its momentum.

  >>> x = tf.Variable(1.0)
  >>> _ = SGDIpuOptimizer(0.25, momentum=0.9).minimize(lambda: x**2, [x])
  >>> float(x)
  0.5

  Args:
    learning_rate: A number, a tensor, a function of nothing, or a schedule.
    momentum: From 0 to 1. Unless it is 0, each variable has a slot of its
      shape, `momentum`.
    nesterov: Whether to use Nesterov's momentum.
    name: The optimizer's name.
    momentum_accum_dtype: The slot's dtype. By default its variable's.
    **kwargs: The arguments of `IpuOptimizerBase`.
  """

  def __init__(
    self,
    learning_rate: Any = 0.01,
    momentum: Any = 0.0,
    nesterov: bool = False,
    name: str = "SGD",
    momentum_accum_dtype: Any = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    may_vary = tf.is_tensor(momentum) or callable(momentum)
    if not may_vary and not 0 <= momentum <= 1:
      raise ValueError(
        f"`momentum` must be between 0 and 1, but is {momentum}."
      )
    self._momentum = bool(may_vary or momentum > 0)
    self._set_hypers(learning_rate, kwargs, momentum=momentum)
    self.nesterov = nesterov
    self.momentum_accum_dtype = ipu_optimizer_base.optional_dtype(
      "momentum_accum_dtype", momentum_accum_dtype
    )

  def get_slot_dtype(self, var: tf.Variable, slot_name: str) -> tf.DType | None:
    return self.momentum_accum_dtype if slot_name == "momentum" else None

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    if self._momentum:
      self._add_slots(var_list, "momentum")

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: Any
  ) -> None:
    super()._prepare_local(var_device, var_dtype, apply_state)
    state = apply_state[var_device, var_dtype]
    state["momentum"] = self._get_hyper("momentum", self.opt_dtypes[0])

  def _resource_apply_dense(
    self, grad: tf.Tensor, var: tf.Variable, apply_state: Any = None
  ) -> tf.Operation:
    state = self._step_state(var, apply_state)
    if not self._momentum:
      wide = tf.float32 if var.dtype.size < 4 else var.dtype
      change = tf.cast(state["rate"], wide) * tf.cast(grad, wide)
      return var.assign_sub(tf.cast(change, var.dtype), read_value=False)

    settings = (state["rate"], state["momentum"], self.nesterov)
    return self._apply_rule(
      update_rules.sgd, settings, grad, var, ("momentum",), state
    )

  def get_config(self) -> dict[str, Any]:
    return self._config(
      ("learning_rate", "decay", "momentum"), "nesterov", "momentum_accum_dtype"
    )
