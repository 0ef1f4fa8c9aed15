"""Computes the slope of a row's loss in three ways, along one direction.

The ways are forward mode, reverse mode, and central differences of the row's
NumPy reference. The direction moves the float inputs and the weights at once.
"""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf

from conformance.case import LayerCase, is_float, projections
from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.testing import arrays

_Loss = Callable[..., tf.Tensor]
_STEP = 1e-6


def _direction(layer: Layer, inputs: Sequence[Any]) -> dict[int, np.ndarray]:
  """Returns a change for each float among the inputs, and then the weights."""
  return {
    index: arrays.normal(*x.shape, seed=20 + index)
    for index, x in enumerate([*inputs, *layer.trainable_weights])
    if is_float(x)
  }


def _primals_and_tangents(
  layer: Layer, inputs: Sequence[tf.Tensor]
) -> tuple[list[Any], list[tf.Tensor]]:
  weights = [
    w if isinstance(w, tf.Variable) else w.value for w in layer.weights
  ]
  direction, everything = _direction(layer, inputs), [*inputs, *weights]
  return (
    [everything[index] for index in direction],
    [tf.constant(change) for change in direction.values()],
  )


def loss_of(case: LayerCase, layer: Layer) -> _Loss:
  """Returns a function from the inputs to a scalar."""

  def loss(*inputs: tf.Tensor) -> tf.Tensor:
    terms = projections(case.outputs(layer, *inputs))
    return tf.add_n([tf.reduce_sum(term) for term in terms])

  return loss


def reference_slope(case: LayerCase, layer: Layer) -> float:
  """Returns a central difference of the row's reference, in float64."""
  count = len(case.inputs)

  def loss(step: float) -> float:
    moved = [*case.inputs, *layer.get_weights()]
    for index, change in _direction(layer, case.inputs).items():
      moved[index] = moved[index] + step * change.astype(np.float64)
    outputs = case.expected(moved[count:], moved[:count])
    return sum(term.sum() for term in projections(outputs))

  return (loss(_STEP) - loss(-_STEP)) / (2 * _STEP)


def forward_slope(
  loss: _Loss, layer: Layer, inputs: Sequence[tf.Tensor]
) -> tf.Tensor:
  """Returns the slope that forward mode gives."""
  primals, tangents = _primals_and_tangents(layer, inputs)
  with tf.autodiff.ForwardAccumulator(primals, tangents) as accumulator:
    value = loss(*inputs)
  return accumulator.jvp(value)


def reverse_slope(
  loss: _Loss, layer: Layer, inputs: Sequence[tf.Tensor]
) -> tf.Tensor:
  """Returns the slope that reverse mode gives."""
  primals, tangents = _primals_and_tangents(layer, inputs)
  with tf.GradientTape() as tape:
    tape.watch(primals)
    value = loss(*inputs)
  pairs = zip(tape.gradient(value, primals), tangents)
  return sum(tf.reduce_sum(tf.multiply(*pair)) for pair in pairs)


def assert_is_the_slope(
  slope: tf.Tensor, case: LayerCase, layer: Layer
) -> None:
  """Compares a slope with that of the row's reference."""
  wanted = reference_slope(case, layer)
  np.testing.assert_allclose(float(slope), wanted, rtol=1e-3, atol=1e-5)
