"""Computes normalization straight from its definition."""

from __future__ import annotations

from typing import Sequence

import numpy as np


def _standardize(
  x: np.ndarray, axes: Sequence[int], epsilon: float
) -> np.ndarray:
  mean = x.mean(tuple(axes), keepdims=True)
  return (x - mean) / np.sqrt(x.var(tuple(axes), keepdims=True) + epsilon)


def group_norm(
  x: np.ndarray,
  gamma: np.ndarray | float,
  beta: np.ndarray | float,
  groups: int,
  axis: int = -1,
  strided: bool = True,
  epsilon: float = 1e-3,
) -> np.ndarray:
  """Normalizes each group of channels (Wu and He, 2018).

  With `strided`, channel c is in group `c % groups`, as on an IPU. Otherwise
  each group is a run of adjacent channels.
  """
  x = np.moveaxis(np.asarray(x, np.float64), axis, -1)
  channel = np.arange(x.shape[-1])
  group_of = (
    channel % groups if strided else channel // (len(channel) // groups)
  )
  result = np.empty_like(x)
  for group in range(groups):
    members = group_of == group
    result[..., members] = _standardize(
      x[..., members], range(1, x.ndim), epsilon
    )
  return np.moveaxis(result * gamma + beta, -1, axis)


def layer_norm(
  x: np.ndarray,
  gamma: np.ndarray,
  beta: np.ndarray,
  axes: Sequence[int] = (-1,),
  epsilon: float = 1e-3,
) -> np.ndarray:
  """Normalizes over `axes` (Ba et al., 2016)."""
  x = np.asarray(x, np.float64)
  axes = [axis % x.ndim for axis in axes]
  view = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
  standardized = _standardize(x, axes, epsilon)
  return standardized * gamma.reshape(view) + beta.reshape(view)
