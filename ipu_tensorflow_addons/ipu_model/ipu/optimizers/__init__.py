"""`ipu.optimizers`: wrappers that combine gradients before an update."""

from ipu_tensorflow_addons.ipu_model.ipu.optimizers import (
  cross_replica_optimizer,
  gradient_accumulation_optimizer,
  ipu_optimizer,
)

IpuOptimizer = ipu_optimizer.IpuOptimizer
CrossReplicaOptimizer = cross_replica_optimizer.CrossReplicaOptimizer
GradientAccumulationOptimizerV2 = (
  gradient_accumulation_optimizer.GradientAccumulationOptimizerV2
)
GradientAccumulationReductionMethod = (
  gradient_accumulation_optimizer.GradientAccumulationReductionMethod
)
