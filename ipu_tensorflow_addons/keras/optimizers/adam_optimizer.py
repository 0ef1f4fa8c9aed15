"""The Adam optimizer."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Config, DTypeLike, LearningRate
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.optimizers import base, interface
from ipu_tensorflow_addons.keras.optimizers import (
  moments,
  settings,
)
from ipu_tensorflow_addons.ops import updates


@serialization.register
class AdamIpuOptimizer(moments.MomentOptimizer, base.stock.Adam):
  """Adam (Kingma and Ba, 2015), with a choice of precision for its slots.

  A step subtracts `learning_rate * M / (sqrt(V) + epsilon)`, where M and V are
  the debiased moments. Stock Keras adds `epsilon` before it debiases. Each slot
  has its variable's shape.

  >>> x = tf.Variable(1.0)
  >>> _ = AdamIpuOptimizer(0.1, m_dtype=tf.float16).minimize(lambda: x**2, [x])
  >>> round(float(x), 4)
  0.9

  Args:
    learning_rate: A number, a tensor, a schedule, or a function that takes no
      arguments.
    beta_1: The decay of the first moment, the slot `m`.
    beta_2: The decay of the second moment, the slot `v`.
    epsilon: Added to the root of V. Keras's epsilon if 0 or None.
    amsgrad: Whether V is the largest so far, kept in the slot `vhat`.
    name: The optimizer's name.
    m_dtype: The dtype of `m`. By default its variable's.
    v_dtype: Likewise for `v`. In float16, a negative number in this slot or the
      next stands for a positive one that is too small or too large for float16.
    vhat_dtype: Likewise for `vhat`.
    debiasing: Whether to correct the moments for starting at zero.
    **kwargs: The arguments of `IpuOptimizerBase`.
  """

  def __init__(
    self,
    learning_rate: LearningRate = 0.001,
    beta_1: settings.Hyperparameter = 0.9,
    beta_2: settings.Hyperparameter = 0.999,
    epsilon: float | None = 1e-7,
    amsgrad: bool = False,
    name: str = "Adam",
    m_dtype: DTypeLike | None = None,
    v_dtype: DTypeLike | None = None,
    vhat_dtype: DTypeLike | None = None,
    debiasing: bool = True,
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    self._set_hypers(learning_rate, kwargs)
    self._set_betas(beta_1, beta_2)
    self.epsilon = epsilon
    self.debiasing = debiasing
    self.m_dtype = m_dtype
    self.v_dtype = v_dtype
    self.vhat_dtype = vhat_dtype
    self.amsgrad = amsgrad

  def _moment_names(self) -> Sequence[str]:
    return ("m", "v", "vhat") if self.amsgrad else ("m", "v")

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    self._add_slots(var_list, *self._moment_names())

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: interface.ApplyState | None = None,
  ) -> tf.Operation:
    state = self._step_state(var, apply_state)
    rule_settings = updates.AdamSettings(
      moments=state["moments"],
      learning_rate=state["rate"],
      step_dtype=self.opt_dtypes[0].name,
    )
    slots = [self.get_slot(var, name) for name in self._moment_names()]
    return updates.adam(
      rule_settings, grad, var, slots, self.iterations, state.get("outline")
    )

  def get_config(self) -> Config:
    return self._config(
      moments.HYPERPARAMETERS,
      "epsilon",
      "amsgrad",
      "m_dtype",
      "v_dtype",
      "vhat_dtype",
      "debiasing",
    )
