"""Models the wrapper of `keras.ipu.optimizers` that accumulates gradients."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import Config, Optimizer
from ipu_tensorflow_addons.compat.optimizers import interface
from ipu_tensorflow_addons.ipu_model.keras import optimizer_v2_wrapper
from ipu_tensorflow_addons.ipu_model.runtime import accumulation
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import (
  GradientAccumulationReductionMethod,
)


class GradientAccumulationOptimizer(optimizer_v2_wrapper._OptimizerV2Wrapper):
  """Makes one update of an optimizer for each `num_mini_batches` gradients.

  Each gradient is first summed over the replicas, clipped and transformed. With
  one mini-batch, the constructor returns the optimizer itself.
  """

  def __new__(
    cls,
    opt: Optimizer = None,
    num_mini_batches: int = 0,
    *args: Any,
    **kwargs: Any,
  ) -> Any:
    return opt if num_mini_batches == 1 else super().__new__(cls)

  def __init__(
    self,
    opt: Optimizer,
    num_mini_batches: int,
    offload_weight_update_variables: bool | str | None = None,
    replicated_optimizer_state_sharding: bool | str | None = False,
    dtype: accumulation.AccumulatorDType = None,
    reduction_method: GradientAccumulationReductionMethod = accumulation.SUM,
    name: str = "GradientAccumulationOptimizer",
  ) -> None:
    if opt is self:  # It came from `__new__`, and has been initialized.
      return
    if num_mini_batches < 1:
      raise ValueError(
        f"num_mini_batches must be >= 1, not {num_mini_batches}."
      )
    super().__init__(opt, name)
    self._num_mini_batches = num_mini_batches
    self._accumulator_dtype = dtype
    self._reduction_method = reduction_method
    self._offloading = _three_state(offload_weight_update_variables)
    self._sharding = self._offloading
    if replicated_optimizer_state_sharding is not None:
      self._sharding = _three_state(replicated_optimizer_state_sharding)

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: interface.ApplyState | None = None,
  ) -> tf.Operation:
    count, method = self._num_mini_batches, self._reduction_method
    if not isinstance(method, GradientAccumulationReductionMethod):
      raise ValueError(
        "reduction_method must be the member SUM, MEAN or RUNNING_MEAN of "
        f"GradientAccumulationReductionMethod, but is {method!r}."
      )
    index = accumulation.next_index(count)
    ((total, _),) = accumulation.accumulate_gradients(
      [(grad, var)], index, count, method, self._accumulator_dtype
    )
    update = super()._resource_apply_dense
    return accumulation.at_end_of_group(
      index, count, lambda: update(total, var, apply_state)
    )

  def get_config(self) -> Config:
    return {
      **super().get_config(),
      "num_mini_batches": self._num_mini_batches,
      "offload_weight_update_variables": self._offloading,
      "replicated_optimizer_state_sharding": self._sharding,
      "dtype": self._accumulator_dtype,
      "reduction_method": self._reduction_method,
    }

  @classmethod
  def from_config(
    cls, config: Config, custom_objects: dict[str, Any] | None = None
  ) -> Optimizer:
    if cls is not GradientAccumulationOptimizer:
      raise ValueError(
        f"{cls.__name__} must implement its own from_config, as a subclass of "
        "GradientAccumulationOptimizer."
      )
    return super().from_config(config, custom_objects)


def _three_state(option: bool | str | None) -> str:
  """Names an option as a config does. IPU Keras reads any such name as true."""
  if option is None:
    return "THREESTATE_UNDEFINED"
  return "THREESTATE_ON" if option else "THREESTATE_OFF"
