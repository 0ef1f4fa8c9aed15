"""Gradient descent."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.optimizers import base
from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base
from ipu_tensorflow_addons.ops import update_rules


@serialization.register
class SGDIpuOptimizer(ipu_optimizer_base.IpuOptimizerBase, base.stock.SGD):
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
    self._momentum = self._has_stepped = False
    self._accept("momentum", momentum)
    self._set_hypers(learning_rate, kwargs, momentum=momentum)
    self.nesterov = nesterov
    self.momentum_accum_dtype = momentum_accum_dtype

  def _accept(self, name: str, value: Any) -> Any:
    if name == "momentum_accum_dtype":
      return self._accept_slot_dtype(name, value)
    if name == "momentum":
      may_vary = tf.is_tensor(value) or callable(value)
      if not may_vary and not 0 <= value <= 1:
        raise ValueError(f"`momentum` must be between 0 and 1, but is {value}.")
      if (may_vary or value > 0) and not self._momentum:
        if self._has_stepped:
          raise ValueError(
            "`momentum` cannot be turned on after a step without it. To start "
            "from none, give the constructor `momentum=tf.Variable(0.0)`."
          )
        self._momentum = True
    return super()._accept(name, value)

  def get_slot_dtype(self, var: tf.Variable, slot_name: str) -> tf.DType | None:
    return self.momentum_accum_dtype if slot_name == "momentum" else None

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    if self._momentum:
      self._add_slots(var_list, "momentum")

  def _prepare_rule(self, state: dict[str, Any]) -> None:
    self._has_stepped = True
    state["wide_momentum"] = self._get_hyper("momentum", state["wide_dtype"])
    state.setdefault("momentum", state["wide_momentum"])

  def _resource_apply_dense(
    self, grad: tf.Tensor, var: tf.Variable, apply_state: Any = None
  ) -> tf.Operation:
    state = self._step_state(var, apply_state)
    if not self._momentum:
      wide = tf.float32 if var.dtype.size < 4 else var.dtype
      change = tf.cast(state["rate"], wide) * tf.cast(grad, wide)
      return var.assign_sub(tf.cast(change, var.dtype), read_value=False)

    settings = (
      state["rate"],
      state["wide_momentum"],
      self.nesterov,
      self.opt_dtypes[0].name,
    )
    return self._apply_rule(
      update_rules.sgd, settings, grad, var, ("momentum",), state
    )

  def get_config(self) -> dict[str, Any]:
    return self._config(
      ("learning_rate", "decay", "momentum"), "nesterov", "momentum_accum_dtype"
    )
