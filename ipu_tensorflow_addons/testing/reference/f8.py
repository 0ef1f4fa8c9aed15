"""Converts to and from 8-bit floating point, by a table of every code."""

from __future__ import annotations

import numpy as np


def table(metadata: int) -> np.ndarray:
  """Returns the value of each of the 256 codes."""
  bits, bias = (3, 8) if metadata >= 128 else (2, 16)
  scale = metadata % 32 - (metadata & 32)
  exponent, mantissa = np.divmod(np.arange(128), 2**bits)
  magnitudes = np.where(
    exponent > 0,
    2.0 ** (exponent - bias) * (1 + mantissa / 2**bits),
    2.0 ** (1 - bias) * mantissa / 2**bits,
  )
  return np.concatenate([magnitudes, [np.nan], -magnitudes[1:]]) * 2.0**scale


def encode(values: np.ndarray, metadata: int) -> np.ndarray:
  """Returns the code nearest to each value, rounding ties to even."""
  values = np.asarray(values, np.float64)
  magnitudes = table(metadata)[:128]
  targets = np.minimum(np.abs(np.nan_to_num(values)), magnitudes[-1])
  evens_first = np.r_[0:128:2, 1:128:2]
  distances = np.abs(targets[..., None] - magnitudes[evens_first])
  codes = evens_first[distances.argmin(-1)]
  codes = np.where((values < 0) & (codes > 0), codes + 128, codes)
  return np.where(np.isfinite(values), codes, 128).astype(np.uint8)
