"""Adam."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.optimizers import base
from ipu_tensorflow_addons.keras.optimizers import moments
from ipu_tensorflow_addons.ops import update_rules, updates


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
    learning_rate: A number, a tensor, a function of nothing, or a schedule.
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
    learning_rate: Any = 0.001,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: float | None = 1e-7,
    amsgrad: bool = False,
    name: str = "Adam",
    m_dtype: Any = None,
    v_dtype: Any = None,
    vhat_dtype: Any = None,
    debiasing: bool = True,
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    self._set_hypers(learning_rate, kwargs)
    self._set_moments(
      *(beta_1, beta_2, epsilon, debiasing),
      m_dtype=m_dtype,
      v_dtype=v_dtype,
      vhat_dtype=vhat_dtype,
    )
    self.amsgrad = amsgrad

  def _moment_names(self) -> Sequence[str]:
    return ("m", "v", "vhat") if self.amsgrad else ("m", "v")

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    self._add_slots(var_list, *self._moment_names())

  def _resource_apply_dense(
    self, grad: tf.Tensor, var: tf.Variable, apply_state: Any = None
  ) -> tf.Operation:
    state = self._step_state(var, apply_state)
    names, coefficients = self._moment_names(), self._coefficients(var, state)
    slots = [self.get_slot(var, name) for name in names]
    dtypes = {self.opt_dtypes[0], *(v.dtype for v in (var, *slots))}
    is_ordinary = updates.share_a_device([var, *slots]) and not (
      self.amsgrad or state.get("outline")
    )
    if is_ordinary and dtypes == {state["wide_dtype"]}:
      return updates.fused_adam(coefficients, state["rate"], grad, var, *slots)
    settings = (coefficients, state["rate"], self.opt_dtypes[0].name)
    return self._apply_rule(
      update_rules.adam, settings, grad, var, names, state
    )

  def get_config(self) -> dict[str, Any]:
    return self._config(
      moments.HYPERS,
      *("epsilon", "amsgrad", "m_dtype", "v_dtype", "vhat_dtype", "debiasing"),
    )
