"""The optimizer for gradient descent, with or without momentum."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Config, DTypeLike, LearningRate
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.optimizers import base, interface
from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base, settings
from ipu_tensorflow_addons.ops import updates


@serialization.register
class SGDIpuOptimizer(ipu_optimizer_base.IpuOptimizerBase, base.stock.SGD):
  """Stock Keras's SGD, with a choice of precision for its momentum.

  >>> x = tf.Variable(1.0)
  >>> _ = SGDIpuOptimizer(0.25, momentum=0.9).minimize(lambda: x**2, [x])
  >>> float(x)
  0.5

  Args:
    learning_rate: A number, a tensor, a schedule, or a function that takes no
      arguments.
    momentum: From 0 to 1. Unless it is 0, each variable has a slot of its
      shape, `momentum`.
    nesterov: Whether to use Nesterov's momentum.
    name: The optimizer's name.
    momentum_accum_dtype: The slot's dtype. By default its variable's.
    **kwargs: The arguments of `IpuOptimizerBase`.
  """

  def __init__(
    self,
    learning_rate: LearningRate = 0.01,
    momentum: settings.Hyperparameter = 0.0,
    nesterov: bool = False,
    name: str = "SGD",
    momentum_accum_dtype: DTypeLike | None = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    self._momentum = False  # Keras 2's name for whether there is a slot.
    self._has_stepped = False
    self._accept_momentum(momentum)
    self._set_hypers(learning_rate, kwargs, momentum=momentum)
    self.nesterov = nesterov
    self.momentum_accum_dtype = momentum_accum_dtype

  def _accept(self, name: str, value: Any) -> Any:
    if name == "momentum_accum_dtype":
      return self._accept_slot_dtype(name, value)
    if name == "momentum":
      self._accept_momentum(value)
    return super()._accept(name, value)

  def _accept_momentum(self, momentum: Any) -> None:
    """Checks a momentum, and asks for its slot if it can be positive."""
    may_vary = tf.is_tensor(momentum) or callable(momentum)
    if not may_vary and not 0 <= momentum <= 1:
      raise ValueError(
        f"`momentum` must be between 0 and 1, but is {momentum}."
      )
    if (may_vary or momentum > 0) and not self._momentum:
      if self._has_stepped:
        raise ValueError(
          "`momentum` cannot be turned on after a step without it. To start "
          "from none, give the constructor `momentum=tf.Variable(0.0)`."
        )
      self._momentum = True

  def get_slot_dtype(self, var: tf.Variable, slot_name: str) -> tf.DType | None:
    return self.momentum_accum_dtype if slot_name == "momentum" else None

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    if self._momentum:
      self._add_slots(var_list, "momentum")

  def _prepare_rule(self, state: ipu_optimizer_base.StepState) -> None:
    self._has_stepped = True
    state["wide_momentum"] = self._get_hyper("momentum", state["wide_dtype"])
    # Keras 2's SGD puts this there, and a subclass may read it.
    state.setdefault("momentum", state["wide_momentum"])

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: interface.ApplyState | None = None,
  ) -> tf.Operation:
    state = self._step_state(var, apply_state)
    if not self._momentum:
      return updates.gradient_descent(state["rate"], grad, var)
    rule_settings = updates.MomentumSettings(
      learning_rate=state["rate"],
      momentum=state["wide_momentum"],
      nesterov=self.nesterov,
      step_dtype=self.opt_dtypes[0].name,
    )
    velocity = self.get_slot(var, "momentum")
    return updates.momentum(
      rule_settings, grad, var, velocity, self.iterations, state.get("outline")
    )

  def get_config(self) -> Config:
    return self._config(
      ("learning_rate", "decay", "momentum"), "nesterov", "momentum_accum_dtype"
    )
