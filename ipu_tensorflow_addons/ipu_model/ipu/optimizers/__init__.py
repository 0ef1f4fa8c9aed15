"""`ipu.optimizers`: wrappers of TensorFlow 1 optimizers."""

from ipu_tensorflow_addons.ipu_model.ipu.optimizers import (
  cross_replica_optimizer,
  ipu_optimizer,
  map_gradient_optimizer,
  sharded_optimizer,
)
from ipu_tensorflow_addons.ipu_model.ipu.optimizers import (
  gradient_accumulation_optimizer as _accumulating,
)

CrossReplicaGradientAccumulationOptimizer = (
  _accumulating.CrossReplicaGradientAccumulationOptimizer
)
CrossReplicaGradientAccumulationOptimizerV2 = (
  _accumulating.CrossReplicaGradientAccumulationOptimizerV2
)
CrossReplicaOptimizer = cross_replica_optimizer.CrossReplicaOptimizer
GradientAccumulationOptimizer = _accumulating.GradientAccumulationOptimizer
GradientAccumulationOptimizerV2 = _accumulating.GradientAccumulationOptimizerV2
GradientAccumulationReductionMethod = (
  _accumulating.GradientAccumulationReductionMethod
)
IpuOptimizer = ipu_optimizer.IpuOptimizer
MapGradientOptimizer = map_gradient_optimizer.MapGradientOptimizer
ShardedOptimizer = sharded_optimizer.ShardedOptimizer
