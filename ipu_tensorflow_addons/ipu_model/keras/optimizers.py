"""Models `keras.ipu.optimizers`."""

from __future__ import annotations

from typing import Any

from ipu_tensorflow_addons._typing import Optimizer
from ipu_tensorflow_addons.ipu_model.runtime import accumulation
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import (
  GradientAccumulationReductionMethod,
)
from ipu_tensorflow_addons.keras.optimizers import ipu_optimizer_base


class GradientAccumulationOptimizer(ipu_optimizer_base.IpuOptimizerBase):
  """Makes one update of an optimizer for each `num_mini_batches` gradients."""

  def __init__(
    self,
    opt: Optimizer,
    num_mini_batches: int,
    offload_weight_update_variables: bool | None = None,
    replicated_optimizer_state_sharding: bool = False,
    dtype: accumulation.AccumulatorDType = None,
    reduction_method: GradientAccumulationReductionMethod | str = (
      GradientAccumulationReductionMethod.SUM
    ),
    name: str = "GradientAccumulationOptimizer",
  ) -> None:
    super().__init__(name)
    self._opt = opt
    self._accumulator = accumulation.Accumulator(
      num_mini_batches, reduction_method, dtype
    )

  def apply_gradients(
    self, grads_and_vars: accumulation.GradsAndVars, *args: Any, **kwargs: Any
  ) -> Any:
    return self._accumulator.apply(grads_and_vars, self._opt.apply_gradients)
