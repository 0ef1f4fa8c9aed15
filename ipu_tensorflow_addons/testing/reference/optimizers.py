"""The optimizers, as their papers state them.

Each takes a weight `w` through a list of gradients, and returns its final
value. `rate` gives the learning rate of a step, counted from 0.
"""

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
  m = v = max_v_hat = np.zeros(gradients[0].shape)
  for t, g in enumerate(np.asarray(gradients, np.float64), start=1):
    m = betas[0] * m + (1 - betas[0]) * g
    v = betas[1] * v + (1 - betas[1]) * g**2
    m_hat = m / (1 - betas[0] ** t) if debiasing else m
    v_hat = v / (1 - betas[1] ** t) if debiasing else v
    max_v_hat = np.maximum(max_v_hat, v_hat)
    yield m_hat / (np.sqrt(max_v_hat if amsgrad else v_hat) + epsilon)


def adam(
  w: np.ndarray,
  gradients: Sequence[np.ndarray],
  rate: _Rate,
  betas: Sequence[float] = (0.9, 0.999),
  epsilon: float = 1e-7,
  **options: bool,
) -> np.ndarray:
  """Runs Adam (Kingma and Ba, 2015), or AMSGrad (Reddi et al., 2018)."""
  directions = _adam_directions(gradients, betas, epsilon, **options)
  for step, u in enumerate(directions):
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
  """Runs LAMB (You et al., 2020)."""
  w = np.asarray(w, np.float64)
  directions = _adam_directions(gradients, betas, epsilon, **options)
  for step, u in enumerate(directions):
    u = u + weight_decay * w
    w_norm = min(float(np.linalg.norm(w)), norm_clip)
    u_norm = float(np.linalg.norm(u))
    trust_ratio = w_norm / u_norm if adapts and w_norm > 0 and u_norm > 0 else 1
    w = w - rate(step) * trust_ratio * u
  return w


def sgd(
  w: np.ndarray,
  gradients: Sequence[np.ndarray],
  rate: _Rate,
  momentum: float = 0.0,
  nesterov: bool = False,
) -> np.ndarray:
  """Runs gradient descent, with Polyak's or Nesterov's momentum."""
  velocity = np.zeros(w.shape)
  for step, g in enumerate(np.asarray(gradients, np.float64)):
    velocity = momentum * velocity - rate(step) * g
    w = w + (momentum * velocity - rate(step) * g if nesterov else velocity)
  return w
