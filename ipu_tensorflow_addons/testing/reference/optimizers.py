"""The optimizers, from their papers. Each returns the final weight."""

from __future__ import annotations

from typing import Callable, Iterator, Sequence

import numpy as np

_Rate = Callable[[int], float]


def _adam_directions(
  gradients: Sequence[np.ndarray],
  betas: Sequence[float],
  epsilon: float,
  amsgrad: bool = False,
  debiasing: bool = True,
) -> Iterator[np.ndarray]:
  m = v = largest = np.zeros(gradients[0].shape)
  for t, g in enumerate(np.asarray(gradients, np.float64), start=1):
    m = betas[0] * m + (1 - betas[0]) * g
    v = betas[1] * v + (1 - betas[1]) * g**2
    mean = m / (1 - betas[0] ** t) if debiasing else m
    square = v / (1 - betas[1] ** t) if debiasing else v
    largest = np.maximum(largest, square)
    yield mean / (np.sqrt(largest if amsgrad else square) + epsilon)


def adam(
  w: np.ndarray,
  gradients: Sequence[np.ndarray],
  rate: _Rate,
  betas: Sequence[float] = (0.9, 0.999),
  epsilon: float = 1e-7,
  **options: bool,
) -> np.ndarray:
  for step, u in enumerate(
    _adam_directions(gradients, betas, epsilon, **options)
  ):
    w = w - rate(step) * u
  return w


def lamb(
  w: np.ndarray,
  gradients: Sequence[np.ndarray],
  rate: _Rate,
  betas: Sequence[float] = (0.9, 0.999),
  epsilon: float = 1e-6,
  weight_decay: float = 0.0,
  norm_clip: float = np.inf,
  adapts: bool = True,
  **options: bool,
) -> np.ndarray:
  w = np.asarray(w, np.float64)
  for step, u in enumerate(
    _adam_directions(gradients, betas, epsilon, **options)
  ):
    u = u + weight_decay * w
    a, b = min(float(np.linalg.norm(w)), norm_clip), np.linalg.norm(u)
    w = w - rate(step) * (a / b if adapts and a > 0 and b > 0 else 1) * u
  return w


def sgd(
  w: np.ndarray,
  gradients: Sequence[np.ndarray],
  rate: _Rate,
  momentum: float = 0.0,
  nesterov: bool = False,
) -> np.ndarray:
  velocity = np.zeros(w.shape)
  for step, g in enumerate(np.asarray(gradients, np.float64)):
    velocity = momentum * velocity - rate(step) * g
    w = w + (momentum * velocity - rate(step) * g if nesterov else velocity)
  return w
