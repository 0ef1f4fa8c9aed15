"""Keras optimizers with control over the precision of their state."""

from ipu_tensorflow_addons.keras.optimizers.adam_optimizer import (
  AdamIpuOptimizer,
)
from ipu_tensorflow_addons.keras.optimizers.ipu_optimizer_base import (
  IpuOptimizerBase,
)
from ipu_tensorflow_addons.keras.optimizers.lamb_optimizer import (
  LAMBIpuOptimizer,
)
from ipu_tensorflow_addons.keras.optimizers.sgd_optimizer import SGDIpuOptimizer

__all__ = [
  "AdamIpuOptimizer",
  "IpuOptimizerBase",
  "LAMBIpuOptimizer",
  "SGDIpuOptimizer",
]
