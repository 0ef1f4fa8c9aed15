"""`ipu.optimizers.gradient_accumulation_optimizer`: one update per group."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu.optimizers import ipu_optimizer
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import (
  Accumulator,
  AccumulatorDType,
  GradientAccumulationReductionMethod,
  GradsAndVars,
)


class GradientAccumulationOptimizerV2(ipu_optimizer.IpuOptimizer):
  """Has `opt` update once for each `num_mini_batches` gradients."""

  def __init__(
    self,
    opt: tf.compat.v1.train.Optimizer,
    num_mini_batches: int,
    offload_weight_update_variables: bool | None = None,
    replicated_optimizer_state_sharding: bool = False,
    dtype: AccumulatorDType = None,
    reduction_method: GradientAccumulationReductionMethod | str = (
      GradientAccumulationReductionMethod.SUM
    ),
    name: str = "GradientAccumulationOptimizerV2",
  ) -> None:
    super().__init__(opt, name)
    self._accumulator = Accumulator(num_mini_batches, reduction_method, dtype)

  def apply_gradients(
    self,
    grads_and_vars: GradsAndVars,
    global_step: tf.Variable | None = None,
    name: str | None = None,
  ) -> tf.Operation:
    return self._accumulator.apply(
      grads_and_vars,
      lambda totals: self._opt.apply_gradients(totals, global_step, name),
    )
