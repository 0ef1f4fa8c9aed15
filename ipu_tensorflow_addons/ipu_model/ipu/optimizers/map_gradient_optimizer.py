"""`ipu.optimizers.map_gradient_optimizer`: changes each gradient."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu.optimizers import ipu_optimizer
from ipu_tensorflow_addons.ipu_model.runtime.accumulation import (
  Gradient,
  GradsAndVars,
)


class MapGradientOptimizer(ipu_optimizer.IpuOptimizer):
  """Passes each gradient that it computes, and its weight, through a function.

  That comes before any accumulation, and `apply_gradients` maps nothing.
  """

  def __init__(
    self,
    wrapped_optimizer: tf.compat.v1.train.Optimizer,
    gradient_mapping_function: Callable[[Gradient, tf.Tensor], Gradient],
    name: str = "MapGradientOptimizer",
  ) -> None:
    super().__init__(wrapped_optimizer, name)
    self._function = gradient_mapping_function

  def compute_gradients(self, *args: Any, **kwargs: Any) -> GradsAndVars:
    return [
      (self._function(gradient, variable.value()), variable)
      for gradient, variable in super().compute_gradients(*args, **kwargs)
    ]
