"""Seeded inputs and weights for tests."""

from __future__ import annotations

import numpy as np

from ipu_tensorflow_addons._typing import Layer


def normal(*shape: int, seed: int = 0) -> np.ndarray:
  """Returns float32 samples of the standard normal distribution."""
  return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def randomize_weights(layer: Layer, seed: int = 0) -> list[np.ndarray]:
  """Gives a built layer random weights, and returns them.

  Initial weights such as zeros and ones would hide many faults.
  """
  generator = np.random.default_rng(seed)
  weights = [
    generator.uniform(-0.8, 0.8, weight.shape).astype(weight.dtype)
    if np.issubdtype(weight.dtype, np.floating)
    else weight
    for weight in layer.get_weights()
  ]
  layer.set_weights(weights)
  return weights
