"""Decides whether computed arrays agree with those of a set."""

from __future__ import annotations

import math
from typing import Mapping

import numpy as np

# Arrays by the names of their files, without `.npy`.
Arrays = Mapping[str, np.ndarray]

# The relative tolerance, by the number of bytes in a float.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}


def first_difference(expected: Arrays, found: Arrays, inputs: Arrays) -> str:
  """Describes the first array that differs, or returns nothing if none does.

  Integers must be equal. Floats get the tolerance of the narrowest float that
  went into them, relative both to the element and to its array's typical size.

  Args:
    expected: The set's arrays.
    found: Those to compare with the arrays of the same names in `expected`.
    inputs: What both were computed from.
  """
  float_inputs = [x for x in inputs.values() if x.dtype.kind == "f"]
  # A sum that cancels keeps the rounding errors of its terms, which are taken
  # to be products of the inputs.
  term_size = math.prod(min(1, _root_mean_square(x)) for x in float_inputs)
  for name, array in found.items():
    wanted = expected[name]
    if array.shape != wanted.shape:
      return f"{name} has shape {array.shape}, and the set has {wanted.shape}."
    rtol = 0.0
    if wanted.dtype.kind == "f":
      narrowest = min(x.itemsize for x in (wanted, *float_inputs))
      rtol = _TOLERANCES[min(narrowest, max(_TOLERANCES))]
    wrong = ~np.isclose(
      array.astype(np.float64),
      wanted.astype(np.float64),
      rtol=rtol,
      atol=rtol * max(_root_mean_square(wanted), term_size),
      equal_nan=True,
    )
    if wrong.any():
      index = tuple(np.argwhere(wrong)[0].tolist())
      return (
        f"{name} differs in {wrong.sum()} of {wrong.size} elements. At "
        f"{list(index)} it is {array[index]}, and the set has {wanted[index]}."
      )
  return ""


def _root_mean_square(array: np.ndarray) -> float:
  """Returns that of the finite elements, or 0 if there are none."""
  finite = array[np.isfinite(array)].astype(np.float64)
  return float(np.sqrt(np.square(finite).sum() / max(finite.size, 1)))
