"""Keras layers that use Poplar on an IPU, and stock TensorFlow elsewhere."""

from ipu_tensorflow_addons.keras.layers.dropout import Dropout
from ipu_tensorflow_addons.keras.layers.effective_transformer import (
  EffectiveTransformer,
)
from ipu_tensorflow_addons.keras.layers.normalization import (
  GroupNorm,
  GroupNormalization,
  InstanceNorm,
  InstanceNormalization,
  LayerNorm,
  LayerNormalization,
)

__all__ = [
  "Dropout",
  "EffectiveTransformer",
  "GroupNorm",
  "GroupNormalization",
  "InstanceNorm",
  "InstanceNormalization",
  "LayerNorm",
  "LayerNormalization",
]
