"""What Adam and LAMB share: their two moments."""

from __future__ import annotations

from typing import Any, Mapping

import tensorflow as tf

from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base
from ipu_tensorflow_addons.ops import checks, update_rules

HYPERS = ("learning_rate", "decay", "beta_1", "beta_2")


class MomentOptimizer(ipu_optimizer_base.IpuOptimizerBase):
  """An optimizer with the slots `m` and `v`, and a `NAME_dtype` for each."""

  epsilon: Any
  debiasing: bool

  def _set_moments(
    self,
    beta_1: Any,
    beta_2: Any,
    epsilon: float | None,
    debiasing: bool,
    **dtypes: Any,
  ) -> None:
    for name, beta in (("beta_1", beta_1), ("beta_2", beta_2)):
      self._set_hyper(name, self._accept(name, beta))
    self.epsilon = epsilon
    self.debiasing = debiasing
    for name, dtype in dtypes.items():
      setattr(self, name, dtype)

  def _accept(self, name: str, value: Any) -> Any:
    if name in ("beta_1", "beta_2"):
      if isinstance(value, (int, float)) and not 0 <= value < 1:
        raise ValueError(f"`{name}` must be in [0, 1), but is {value}.")
      ipu_optimizer_base.check_hyper(name, value)
    if name == "epsilon":
      return checks.not_negative(name, value or tf.keras.backend.epsilon())
    if name in ("m_dtype", "v_dtype", "vhat_dtype"):
      return self._accept_slot_dtype(name, value)
    return super()._accept(name, value)

  def get_slot_dtype(self, var: tf.Variable, slot_name: str) -> tf.DType | None:
    return getattr(self, f"{slot_name}_dtype", None)

  def _prepare_rule(self, state: dict[str, Any]) -> None:
    state["moments"] = update_rules.moment_coefficients(
      self._get_hyper("beta_1", state["wide_dtype"]),
      self._get_hyper("beta_2", state["wide_dtype"]),
      self.epsilon,
      self.iterations + 1,
      self.debiasing,
      state["wide_dtype"],
    )

  def _coefficients(
    self, var: tf.Variable, state: Mapping[str, Any]
  ) -> update_rules.MomentCoefficients:
    is_float16 = self.get_slot(var, "v").dtype == tf.float16
    return state["moments"]._replace(v_may_have_vanished=is_float16)
