"""The activations that Keras 3 lacks, made of its own layers."""

from __future__ import annotations

import keras

from ipu_tensorflow_addons._typing import Layer


def keras_2_hard_sigmoid(dtype: str | None) -> Layer:
  """Returns `clip(0.2 * x + 0.5, 0, 1)`. Keras 3's has the slope 1/6."""
  pipeline = keras.layers.Pipeline(
    [
      keras.layers.Rescaling(0.2, 0.5, dtype=dtype),
      keras.layers.ReLU(max_value=1.0, dtype=dtype),
    ]
  )
  pipeline.supports_masking = True
  return pipeline
