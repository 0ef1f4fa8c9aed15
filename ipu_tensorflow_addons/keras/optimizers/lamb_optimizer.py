"""The LAMB optimizer."""

from __future__ import annotations

import re
from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import (
  Config,
  DTypeLike,
  LearningRate,
  Variable,
)
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.compat.optimizers import base, interface
from ipu_tensorflow_addons.keras.optimizers import (
  ipu_optimizer_base,
  moments,
  settings,
)
from ipu_tensorflow_addons.ops import checks, updates


@serialization.register
class LAMBIpuOptimizer(moments.MomentOptimizer):
  """LAMB (You et al., 2020): Adam, with each step scaled to its variable.

  With u the sum of Adam's direction and `weight_decay_rate * w`, a step
  subtracts `learning_rate * u * norm(w) / norm(u)`. The ratio is 1 if either
  norm is zero. The arguments that are not below are `AdamIpuOptimizer`'s.

  >>> x = tf.Variable(10.0)
  >>> _ = LAMBIpuOptimizer(0.1).minimize(lambda: x**2, [x])
  >>> round(float(x), 4)
  9.0

  Args:
    weight_decay_rate: The share of the weight that joins the direction.
    exclude_from_weight_decay: Regular expressions, searched for in names such
      as `dense/kernel`. Variables that match do not decay, by
      `weight_decay_rate` or by Keras 3's `weight_decay`.
    exclude_from_layer_adaptation: Likewise, for variables whose ratio is 1. It
      does not default to the other list.
    weight_norm_clip: The most that `norm(w)` counts for.
    optimizer_compute_precisions: Two dtypes: that of the direction, and that
      of the step.
  """

  def __init__(
    self,
    learning_rate: LearningRate = 0.001,
    beta_1: settings.Hyperparameter = 0.9,
    beta_2: settings.Hyperparameter = 0.999,
    epsilon: float | None = 1e-6,
    weight_decay_rate: settings.Hyperparameter = 0.0,
    exclude_from_weight_decay: Sequence[str] | None = None,
    exclude_from_layer_adaptation: Sequence[str] | None = None,
    name: str = "LAMB",
    debiasing: bool = True,
    m_dtype: DTypeLike | None = None,
    v_dtype: DTypeLike | None = None,
    weight_norm_clip: float | None = None,
    optimizer_compute_precisions: Sequence[DTypeLike] = (
      tf.float32,
      tf.float32,
    ),
    **kwargs: Any,
  ) -> None:
    super().__init__(name, optimizer_compute_precisions, **kwargs)
    self._set_hypers(learning_rate, kwargs, weight_decay_rate=weight_decay_rate)
    self._set_betas(beta_1, beta_2)
    self.epsilon = epsilon
    self.debiasing = debiasing
    self.m_dtype = m_dtype
    self.v_dtype = v_dtype
    self.exclude_from_weight_decay = exclude_from_weight_decay
    self.exclude_from_layer_adaptation = exclude_from_layer_adaptation
    self.weight_norm_clip = weight_norm_clip

  def _accept(self, name: str, value: Any) -> Any:
    is_pair = isinstance(value, (list, tuple)) and len(value) == 2
    if name == "opt_dtypes" and not is_pair:
      raise ValueError(
        "`optimizer_compute_precisions` must be a list of two elements, but "
        f"is {value!r}."
      )
    if name in ("exclude_from_weight_decay", "exclude_from_layer_adaptation"):
      return settings.optional_patterns(name, value)
    if name == "weight_norm_clip":
      checks.not_negative(name, value or 0)
    return super()._accept(name, value)

  @property
  def exclude_from_weight_decay(self) -> Any:
    """The patterns. On Keras 3 they are also its method of this name."""
    return self._decay_exclusions

  @exclude_from_weight_decay.setter
  def exclude_from_weight_decay(self, patterns: Sequence[str] | None) -> None:
    # Going through `__dict__` keeps Keras from wrapping the list to track it.
    self.__dict__["_decay_exclusions"] = base.with_exclusion_method(
      patterns, self
    )

  def _use_weight_decay(self, variable: Variable) -> bool:
    is_excluded = self._matches(variable, self._decay_exclusions)
    return super()._use_weight_decay(variable) and not is_excluded

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    self._add_slots(var_list, "m", "v")

  def _prepare_rule(self, state: ipu_optimizer_base.StepState) -> None:
    super()._prepare_rule(state)
    state["weight_decay_rate"] = self._get_hyper(
      "weight_decay_rate", state["wide_dtype"]
    )

  def _matches(self, var: tf.Variable, patterns: Sequence[str] | None) -> bool:
    """Returns whether any of the patterns is found in a variable's name."""
    name = re.sub(r":\d+$", "", self._variable_name(var))
    return any(re.search(pattern, name) for pattern in patterns or ())

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: interface.ApplyState | None = None,
  ) -> tf.Operation:
    state = self._step_state(var, apply_state)
    decays = self._use_weight_decay(var)
    adapts = not self._matches(var, self.exclude_from_layer_adaptation)
    rule_settings = updates.LambSettings(
      moments=state["moments"],
      learning_rate=state["rate"],
      weight_decay_rate=state["weight_decay_rate"] if decays else None,
      layer_adaptation=adapts,
      weight_norm_clip=self.weight_norm_clip,
      direction_dtype=self.opt_dtypes[0].name,
      step_dtype=self.opt_dtypes[1].name,
    )
    slots = [self.get_slot(var, "m"), self.get_slot(var, "v")]
    return updates.lamb(
      rule_settings, grad, var, slots, self.iterations, state.get("outline")
    )

  def get_config(self) -> Config:
    config = self._config(
      (*moments.HYPERPARAMETERS, "weight_decay_rate"),
      "epsilon",
      "m_dtype",
      "v_dtype",
      "debiasing",
      "weight_norm_clip",
      "exclude_from_layer_adaptation",
    )
    patterns = serialization.plain(self._decay_exclusions) or None
    return {**config, "exclude_from_weight_decay": patterns}
