"""Seeded inputs and weights for tests."""

from __future__ import annotations

from typing import Any

import numpy as np


def normal(*shape: int, seed: int = 0) -> np.ndarray:
  return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def randomize_weights(layer: Any, seed: int = 0) -> list[np.ndarray]:
  """Gives a built layer weights that, unlike zeros and ones, hide no fault."""
  generator = np.random.default_rng(seed)
  weights = [
    generator.uniform(-0.8, 0.8, weight.shape).astype(weight.dtype)
    if np.issubdtype(weight.dtype, np.floating)
    else weight
    for weight in layer.get_weights()
  ]
  layer.set_weights(weights)
  return weights
