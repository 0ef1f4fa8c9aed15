"""`ipu.optimizers.cross_replica_optimizer`: one update for all replicas."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu.ops import cross_replica_ops
from ipu_tensorflow_addons.ipu_model.ipu.optimizers import ipu_optimizer
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import GradsAndVars


class CrossReplicaOptimizer(ipu_optimizer.IpuOptimizer):
  """Has `opt` apply the mean of the replicas' gradients."""

  def __init__(
    self, opt: tf.compat.v1.train.Optimizer, name: str = "CrossReplicaOptimizer"
  ) -> None:
    super().__init__(opt, name)

  def apply_gradients(
    self,
    grads_and_vars: GradsAndVars,
    global_step: tf.Variable | None = None,
    name: str | None = None,
  ) -> tf.Operation:
    means = []
    for gradient, variable in grads_and_vars:
      if gradient is not None:
        gradient = cross_replica_ops.cross_replica_mean(gradient)
      means.append((gradient, variable))
    return super().apply_gradients(means, global_step, name)
