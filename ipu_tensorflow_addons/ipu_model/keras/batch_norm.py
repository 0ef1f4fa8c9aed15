"""Keeps a float16 `BatchNormalization` in float16, as IPU Keras does."""

from __future__ import annotations

from typing import Callable

from ipu_tensorflow_addons._typing import Layer, ShapeLike
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching


@patching.changes(
  "keras.src.layers.normalization.batch_normalization:"
  "BatchNormalizationBase._param_dtype",
  when=not KERAS_3,
)
def keep_float16_weights() -> None:
  """Keras 2 gives a float16 batch norm float32 weights. IPU Keras does not."""
  module = keras_internals.module("layers.normalization.batch_normalization")
  module.BatchNormalizationBase._param_dtype = property(
    lambda layer: layer.dtype or "float32"
  )


@patching.wraps(
  "keras.src.layers.normalization.batch_normalization:"
  "BatchNormalizationBase.build",
  when=not KERAS_3,
)
def avoid_fused_float16_kernel(
  build: Callable[..., None], layer: Layer, input_shape: ShapeLike
) -> None:
  """The CPU's fused batch norm takes only float32 weights."""
  if layer.dtype == "float16":
    layer.fused = False
  build(layer, input_shape)
