"""What Adam and LAMB share: their two moments."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base, settings
from ipu_tensorflow_addons.ops import checks, updates

HYPERPARAMETERS = ("learning_rate", "decay", "beta_1", "beta_2")


class MomentOptimizer(ipu_optimizer_base.IpuOptimizerBase):
  """An optimizer that keeps moving averages of the gradient and of its square.

  They are the slots `m` and `v`, whose dtypes are `m_dtype` and `v_dtype`.
  """

  epsilon: Any  # A float, though None may be assigned.
  debiasing: bool

  def _set_betas(
    self, beta_1: settings.Hyperparameter, beta_2: settings.Hyperparameter
  ) -> None:
    self._set_hyper("beta_1", self._accept("beta_1", beta_1))
    self._set_hyper("beta_2", self._accept("beta_2", beta_2))

  def _accept(self, name: str, value: Any) -> Any:
    if name in ("beta_1", "beta_2"):
      if isinstance(value, (int, float)) and not 0 <= value < 1:
        raise ValueError(f"`{name}` must be in [0, 1), but is {value}.")
      return settings.hyperparameter(name, value)
    if name == "epsilon":
      return checks.not_negative(name, value or tf.keras.backend.epsilon())
    if name in ("m_dtype", "v_dtype", "vhat_dtype"):
      return self._accept_slot_dtype(name, value)
    return super()._accept(name, value)

  def get_slot_dtype(self, var: tf.Variable, slot_name: str) -> tf.DType | None:
    return getattr(self, f"{slot_name}_dtype", None)

  def _prepare_rule(self, state: ipu_optimizer_base.StepState) -> None:
    dtype = state["wide_dtype"]
    state["moments"] = updates.moment_coefficients(
      beta_1=self._get_hyper("beta_1", dtype),
      beta_2=self._get_hyper("beta_2", dtype),
      epsilon=self.epsilon,
      step=self.iterations + 1,
      debiasing=self.debiasing,
      dtype=dtype,
    )
