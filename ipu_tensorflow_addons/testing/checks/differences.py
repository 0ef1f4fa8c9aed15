"""Central differences that choose their own step, and know their own error."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

_STEP_RATIO = 4  # Each step is this many times the next.
# An element counts as an attention mask, such as -1e9, if it is at least this
# large, and at least this many times as large as the other elements.
_MASK_SIZE, _MASK_RATIO = 5e3, 100


class Precision(NamedTuple):
  """The accuracy to expect of a dtype, and the steps that suit it."""

  epsilon: float
  rtol: float
  largest_step: float
  smallest_step: float


PRECISIONS = {
  "float64": Precision(2**-52, 1e-6, 2**-5, 2**-23),
  "float32": Precision(2**-23, 1e-4, 2**-3, 2**-17),
  "float16": Precision(2**-10, 1e-2, 2**-1, 2**-7),
  "bfloat16": Precision(2**-7, 1e-1, 2**-1, 2**-5),
}


def root_mean_square(array: np.ndarray) -> float:
  """Returns the root mean square of an array, or 1 if it is all zeros."""
  return float(np.sqrt(np.square(array).sum() / max(array.size, 1))) or 1.0


def usual_size(array: np.ndarray) -> float:
  """Returns the root mean square, leaving out NaN, infinities and masks."""
  magnitudes = np.abs(np.where(np.isfinite(array), array, 0))
  masked = magnitudes >= _MASK_SIZE
  rest = magnitudes[~masked]
  if (
    0
    < _MASK_RATIO * rest.max(initial=0)
    < magnitudes[masked].min(initial=np.inf)
  ):
    return root_mean_square(rest)
  return root_mean_square(magnitudes)


def steps(precision: Precision, input_size: float) -> np.ndarray:
  """Returns the relative steps to try, from the largest to the smallest."""
  # A small input may go to a function that needs a step of ordinary size.
  largest = precision.largest_step / np.clip(input_size, precision.epsilon, 1)
  count = (
    round(np.log(largest / precision.smallest_step) / np.log(_STEP_RATIO)) + 1
  )
  return precision.smallest_step * float(_STEP_RATIO) ** np.arange(count)[::-1]


def slopes(
  function: Callable[[float], np.ndarray],
  centre: np.ndarray,
  rounding: np.ndarray,
  step_sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
  """Differentiates a function from a number to M outputs, at 0.

  A large step meets curvature and kinks, and a small one meets rounding. So
  each output gets the step, of those tried, with the least error.

  Args:
    function: It gives NaN outside its domain.
    centre: `function(0)`.
    rounding: `[M]`, the least error that each output may have.
    step_sizes: From `steps`.

  Returns:
    The slopes and their errors, each `[M]`. A slope that could not be measured
    is 0, with an infinite error.
  """
  ahead = np.array([function(step) for step in step_sizes])
  behind = np.array([function(-step) for step in step_sizes])
  h = step_sizes[:, None]
  with np.errstate(invalid="ignore", over="ignore"):
    rises, falls = ahead - centre, centre - behind
    central, curvatures = (rises + falls) / (2 * h), (rises - falls) / h
    changes = np.diff(central, axis=0)
    extrapolated = central[1:] + changes / (_STEP_RATIO**2 - 1)
    # On a smooth curve, the two one-sided slopes draw together as the step
    # shrinks. At a kink they do not.
    kinks = np.abs(curvatures[:-1] - _STEP_RATIO * curvatures[1:]) / (
      2 * (_STEP_RATIO - 1)
    )
    noise = (np.abs(changes) + kinks) * h[1:]

  # A step may be lost in rounding inside the function.
  unchanged = (rises == 0) & (falls == 0)
  unusable = ~np.isfinite(noise) | (unchanged[1:] & ~unchanged.all(axis=0))
  # Noise that shows at a small step is there at the larger ones too.
  noise = np.where(np.isfinite(noise), noise, 0)
  noise = np.maximum.accumulate(noise[::-1])[::-1]
  errors = np.where(unusable, np.inf, (noise + rounding) / h[1:])
  best = errors.argmin(axis=0), np.arange(len(centre))
  return np.where(unusable, 0, extrapolated)[best], errors[best]
