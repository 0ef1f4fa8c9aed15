"""`ipu.gradient_accumulation`: the ways to combine a group's gradients."""

from ipu_tensorflow_addons.ipu_model.runtime.accumulation import (
  GradientAccumulationReductionMethod,
)

__all__ = ["GradientAccumulationReductionMethod"]
