"""`ipu.optimizers.sharded_optimizer`: keeps each gradient on its own IPU."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu import sharding
from ipu_tensorflow_addons.ipu_model.ipu.optimizers import ipu_optimizer
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import GradsAndVars


class ShardedOptimizer(ipu_optimizer.IpuOptimizer):
  """Gives gradients and updates the shards of what they are for."""

  def __init__(self, optimizer: tf.compat.v1.train.Optimizer) -> None:
    super().__init__(optimizer, "ShardedOptimizer")

  def compute_gradients(self, *args: Any, **kwargs: Any) -> GradsAndVars:
    kwargs["colocate_gradients_with_ops"] = True
    pairs = super().compute_gradients(*args, **kwargs)
    sharding.propagate_sharding(tf.compat.v1.get_default_graph())
    return pairs

  def apply_gradients(
    self,
    grads_and_vars: GradsAndVars,
    global_step: tf.Variable | None = None,
    name: str | None = None,
  ) -> tf.Operation:
    update = super().apply_gradients(grads_and_vars, global_step, name)
    sharding.propagate_sharding(tf.compat.v1.get_default_graph())
    return update
