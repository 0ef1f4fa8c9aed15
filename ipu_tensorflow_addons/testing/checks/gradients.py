"""Compares TensorFlow's gradients with central differences."""

from __future__ import annotations

import warnings
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import models
from ipu_tensorflow_addons.testing.checks import differences
from ipu_tensorflow_addons.testing.checks.subject import Subject, restoring

_ERRORS_ALLOWED = 3  # The tolerance includes this many errors of measurement.
# One direction can mislead either way, so a verdict takes several.
_AGREEMENTS_TO_PASS, _DISAGREEMENTS_TO_FAIL = 2, 3
_CANDIDATES = 16  # The search for the worst element tries this many one by one.
_DOUBT = 0.1  # A check warns if it would miss a relative error this large.


def check_gradients(
  fn: Callable[..., Any],
  arrays: Nest,
  *,
  order: int = 1,
  seed: int = 0,
  rtol: float | None = None,
) -> None:
  """Checks the gradients of `fn(*arrays)`, for its arguments and its weights.

  >>> check_gradients(tf.matmul, [np.ones((2, 3)), np.eye(3)], order=2)
  >>> check_gradients(lambda x: x * tf.stop_gradient(x), [np.arange(3.0)])
  ... # doctest: +ELLIPSIS
  Traceback (most recent call last):
  AssertionError: The gradient for argument 0 is wrong. The worst element...

  Args:
    fn: A function, layer or model that always gives the same float outputs, in
      any nest. Its weights are left as they were, but for moving statistics
      that a plain function updates.
    arrays: The list of its arguments, each an array or a nest. Integer arrays
      and Python values are passed as constants.
    order: 2 also checks the gradients of the gradients, and so on.
    seed: Of the random directions.
    rtol: The relative error allowed, beside that of the differences. It is 1e-6
      for float64, 1e-4 for float32, 1e-2 for float16 and 0.1 for bfloat16.

  Raises:
    AssertionError: If a gradient is wrong, missing or not finite.

  Warns:
    UserWarning: If the differences are too rough to judge a gradient.
  """
  __tracebackhide__ = True
  if not isinstance(order, int) or order < 1:
    raise ValueError(f"`order` must be 1 or more, but is {order!r}.")
  if rtol is not None and not 0 <= rtol < np.inf:
    raise ValueError(f"`rtol` must be 0 or more, but is {rtol!r}.")
  if not tf.executing_eagerly():
    raise ValueError("Call check_gradients eagerly. `fn` may be a tf.function.")
  generator = np.random.default_rng(seed)
  with restoring(models.variables(fn)):
    subject = Subject(
      fn, arrays if isinstance(arrays, (list, tuple)) else [arrays]
    )
    for level in range(1, order + 1):
      if level > 1:
        subject.differentiate(generator)
      kind = "gradient" if level == 1 else f"gradient of order {level}"
      for index, name in enumerate(subject.names):
        check = _Check(subject, index, generator, rtol)
        if fault := check.fault():
          raise AssertionError(f"The {kind} for {name} {fault}")
        if check.doubts == _AGREEMENTS_TO_PASS:
          warnings.warn(
            f"The {kind} for {name} could not be judged, as the differences "
            "are too rough. Use float64, and values that are away from kinks, "
            "steps and the edges of the function's domain.",
            stacklevel=2,
          )


def _as_float64(tensor: tf.Tensor) -> np.ndarray:
  return np.asarray(tensor.numpy(), np.float64)


def _concatenate(arrays: Sequence[np.ndarray]) -> np.ndarray:
  return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


class _Slope(NamedTuple):
  """The derivative of a weighted sum of the outputs, in one direction.

  Attributes:
    analytic: What TensorFlow's gradient gives.
    numerical: What central differences give.
    tolerance: How far apart the two may be.
  """

  analytic: float
  numerical: float
  tolerance: float

  @property
  def gap(self) -> float:
    return abs(self.analytic - self.numerical)

  @property
  def excess(self) -> float:
    return self.gap - self.tolerance


class _Check:
  """The check of one argument or weight.

  Attributes:
    doubts: The number of directions that agreed, but so loosely that a wrong
      gradient would have agreed too.
  """

  def __init__(
    self,
    subject: Subject,
    index: int,
    generator: np.random.Generator,
    rtol: float | None,
  ) -> None:
    self._subject, self._index, self._generator = subject, index, generator
    source, self._outputs = subject.sources[index], subject.outputs()
    dtypes = {tf.as_dtype(x.dtype).name for x in (source, *self._outputs)}
    precision = max(differences.PRECISIONS[name] for name in dtypes)
    self._rtol = precision.rtol if rtol is None else rtol
    self.doubts = 0

    self._x = _as_float64(source)
    finite = np.where(np.isfinite(self._x), self._x, 0)
    size = differences.usual_size
    self._scales = np.maximum(np.abs(finite), size(finite))
    self._steps = differences.steps(precision, size(finite))

    outputs = list(map(_as_float64, self._outputs))
    self._y = _concatenate(outputs)
    outputs = [np.where(np.isfinite(y), y, 0) for y in outputs]
    self._sizes = _concatenate([np.full(y.size, size(y)) for y in outputs])
    self._rounding = precision.epsilon * np.maximum(
      np.abs(_concatenate(outputs)), self._sizes
    )

  def fault(self) -> str:
    """Describes what is wrong with the gradient, or else returns ""."""
    if not self._x.size or not self._y.size:
      return ""
    self._require_repeatability()
    # Uphill, an error that all elements share adds up. With random signs the
    # right terms cancel instead, which leaves any other error in view.
    return self._fault_along(uphill=True) or self._fault_along(uphill=False)

  def _fault_along(self, uphill: bool) -> str:
    """Compares slopes along random directions until there is a verdict."""
    agreements = disagreements = 0
    while agreements < _AGREEMENTS_TO_PASS:
      # The outputs' weights keep near 1, so that float16 can hold them.
      weights = self._generator.normal(size=self._y.shape) / self._sizes
      weights /= differences.root_mean_square(weights)
      try:
        gradient = self._gradient(weights)
      except LookupError as error:
        return f"is missing: {error}"
      if gradient is not None and not np.isfinite(gradient).all():
        element = tuple(np.argwhere(~np.isfinite(gradient))[0].tolist())
        return (
          f"is not finite. It is {gradient[element]} at element "
          f"{list(element)}, whose value is {self._x[element]:.6g}."
        )
      direction = self._direction(gradient if uphill else None)
      slopes, errors = self._measure(direction)
      # A gradient that should be zero holds only rounding errors.
      noise = 100 * np.linalg.norm(weights * self._rounding)
      matters = gradient is not None and np.sum(gradient * direction) > noise
      weights *= _reliability(errors / self._sizes, slopes)
      slope = self._compare(weights, direction, slopes, errors)
      if slope.excess <= 0:
        agreements += 1
        allowed = max(_DOUBT, 100 * self._rtol) * abs(slope.analytic)
        if uphill and matters and slope.tolerance >= allowed:
          self.doubts += 1
        continue
      disagreements += 1
      if disagreements == _DISAGREEMENTS_TO_FAIL:
        verdict = "missing" if gradient is None else "wrong"
        return f"is {verdict}. {self._worst_element(weights, direction)}"
    return ""

  def _require_repeatability(self) -> None:
    with np.errstate(invalid="ignore"):
      change = np.abs(self._evaluate(self._x) - self._y)
    if not change.size or np.any(change > 100 * self._rounding):
      raise ValueError(
        "`fn` gave two results for the same arguments, so it has no gradient "
        "to check. Call tf.random.set_seed in it, use stateless random "
        "operations, reset its state or pass training=False."
      )

  def _direction(self, gradient: np.ndarray | None) -> np.ndarray:
    """Returns a random direction, uphill everywhere if given a gradient."""
    signs = self._generator.choice([-1.0, 1.0], self._x.shape)
    if gradient is not None:
      signs = np.where(gradient == 0, signs, np.sign(gradient))
    return signs * self._scales * self._generator.uniform(0.1, 1, self._x.shape)

  def _gradient(self, weights: np.ndarray) -> np.ndarray | None:
    """Returns the gradient of the outputs' sum, with these weights."""
    ends = np.cumsum([y.shape.num_elements() for y in self._outputs])
    upstream = [
      tf.constant(part.reshape(y.shape), y.dtype)
      for part, y in zip(np.split(weights, ends), self._outputs)
    ]
    subject = self._subject
    gradient = subject.gradient(self._index, upstream)
    if gradient is not None and gradient.shape != self._x.shape:
      raise AssertionError(
        f"The gradient for {subject.names[self._index]} is wrong. Its shape is "
        f"{gradient.shape}, and should be {self._x.shape}."
      )
    return None if gradient is None else _as_float64(gradient)

  def _evaluate(self, x: np.ndarray) -> np.ndarray:
    """Returns the flat outputs at `x`, or NaN if it is outside the domain."""
    try:
      with self._subject.moved(self._index, np.asarray(x)):
        y = _concatenate(list(map(_as_float64, self._subject.outputs())))
    except tf.errors.InvalidArgumentError:  # The step left its domain.
      return np.full_like(self._y, np.nan)
    return y if y.shape == self._y.shape else np.full_like(self._y, np.nan)

  def _measure(self, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the outputs' slopes along a direction, and their errors."""
    return differences.slopes(
      lambda step: self._evaluate(self._x + step * direction),
      self._y,
      self._rounding,
      self._steps,
    )

  def _compare(
    self,
    weights: np.ndarray,
    direction: np.ndarray,
    slopes: np.ndarray,
    errors: np.ndarray,
  ) -> _Slope:
    """Returns both slopes of the weighted outputs along a direction."""
    weights = np.where(np.isfinite(errors), weights, 0)
    gradient = self._gradient(weights)
    terms = direction * (0 if gradient is None else gradient)
    error = np.linalg.norm(weights * np.where(weights, errors, 0))
    # Terms of random signs can cancel by chance, but their errors do not.
    size = max(abs(terms.sum()), 3 * np.linalg.norm(terms))
    tolerance = self._rtol * min(size, np.abs(terms).sum())
    tolerance += _ERRORS_ALLOWED * error
    return _Slope(terms.sum(), weights @ slopes, tolerance)

  def _worst_element(self, weights: np.ndarray, direction: np.ndarray) -> str:
    """Returns a sentence about the element whose gradient is furthest off.

    It halves the array, keeping the worse half, until few enough elements are
    left to try one by one.
    """

    def along(elements: np.ndarray) -> _Slope:
      part = np.zeros(direction.size)
      part[elements] = direction.flat[elements]
      part = part.reshape(direction.shape)
      return self._compare(weights, part, *self._measure(part))

    suspects = np.arange(direction.size)
    while len(suspects) > _CANDIDATES:
      suspects = max(np.array_split(suspects, 2), key=lambda s: along(s).excess)
    gradient = self._gradient(weights)
    if gradient is not None:  # Where a wrong factor does the most harm.
      suspects = np.union1d(suspects, np.abs(gradient).argmax())
    found = {
      element: _Slope(*np.divide(along(element), direction.flat[element]))
      for element in suspects
    }
    worst = max(found, key=lambda e: found[e].gap - abs(found[e].tolerance))
    index = [int(i) for i in np.unravel_index(worst, direction.shape)]
    return (
      f"The worst element found is {index}, whose value is "
      f"{self._x.flat[worst]:.6g}. For a random sum of the outputs, TensorFlow "
      f"gives {found[worst].analytic:.7g} there, and central differences give "
      f"{found[worst].numerical:.7g} +/- {abs(found[worst].tolerance):.1g}."
    )


def _reliability(errors: np.ndarray, slopes: np.ndarray) -> np.ndarray:
  """Returns weights that keep a few outputs near kinks from hiding the rest."""
  usual = errors[np.isfinite(errors) & (slopes != 0)]
  limit = np.median(usual) if usual.size else errors.min()
  return np.minimum(1, limit / errors) if np.isfinite(limit) else 0 * slopes
