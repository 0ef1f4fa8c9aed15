"""What Adam and LAMB share: their two moments."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base
from ipu_tensorflow_addons.ops import checks, update_rules

HYPERS = ("learning_rate", "decay", "beta_1", "beta_2")


class MomentOptimizer(ipu_optimizer_base.IpuOptimizerBase):
  """An optimizer with the slots `m` and `v`, and a `NAME_dtype` for each."""

  epsilon: float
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
      if isinstance(beta, (int, float)) and not 0 <= beta < 1:
        raise ValueError(f"`{name}` must be in [0, 1), but is {beta}.")
      self._set_hyper(name, beta)
    self.epsilon = checks.not_negative(
      "epsilon", epsilon or tf.keras.backend.epsilon()
    )
    self.debiasing = debiasing
    for name, dtype in dtypes.items():
      setattr(self, name, ipu_optimizer_base.optional_dtype(name, dtype))

  def get_slot_dtype(self, var: tf.Variable, slot_name: str) -> tf.DType | None:
    return getattr(self, f"{slot_name}_dtype", None)

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: Any
  ) -> None:
    super()._prepare_local(var_device, var_dtype, apply_state)
    state = apply_state[var_device, var_dtype]
    state["moments"] = update_rules.moment_coefficients(
      self._get_hyper("beta_1", state["wide_dtype"]),
      self._get_hyper("beta_2", state["wide_dtype"]),
      self.epsilon,
      self.iterations + 1,
      self.debiasing,
      self.opt_dtypes[0],
    )
