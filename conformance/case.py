"""The two kinds of row in the conformance table."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from typing import Any, Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Nest, TensorLike
from ipu_tensorflow_addons.testing import arrays


@dataclasses.dataclass(frozen=True)
class Case:
  """A public class, and arguments for it that are not its defaults."""

  cls: type
  arguments: Mapping[str, Any]

  def __str__(self) -> str:
    return ("v1_" if self.is_v1 else "") + self.cls.__name__

  @property
  def is_v1(self) -> bool:
    return ".v1." in self.cls.__module__

  @property
  def defaults(self) -> dict[str, Any]:
    """The constructor's named arguments. A required one has the row's value."""
    signature = inspect.signature(self.cls.__init__)  # type: ignore[misc]
    return {
      name: self.arguments[name] if p.default is p.empty else p.default
      for name, p in signature.parameters.items()
      if name != "self" and p.kind is not p.VAR_KEYWORD
    }

  def make(self, **overrides: Any) -> Any:
    """Returns an instance with the row's arguments, and then these."""
    return self.cls(**{**self.arguments, **overrides})


@dataclasses.dataclass(frozen=True)
class LayerCase(Case):
  """A layer, with inputs and what it should give for them.

  Attributes:
    inputs: The arrays that `call` takes.
    reference: Maps the list of weights, then the inputs, to the outputs.
    call: Maps the layer, then the inputs, to the outputs. It may use only
      layers, so that it can also build a Keras model.
    differentiable: Whether the outputs have gradients.
    tolerance: The absolute error allowed in float32.
    training: What each call passes as `training`, unless it is None.
    padding: By the index of an input, true in the places on its leading axes
      that the lengths or masks among the inputs leave out.
    variant: Tells apart the rows of one class.
  """

  inputs: Sequence[np.ndarray]
  reference: Callable[..., Any]
  call: Callable[..., Any] = dataclasses.field(
    default=lambda layer, *inputs: layer(*inputs)
  )
  differentiable: bool = True
  tolerance: float = 2e-5
  training: bool | None = None
  padding: Mapping[int, np.ndarray] = dataclasses.field(default_factory=dict)
  variant: str = ""

  def __str__(self) -> str:
    return super().__str__() + self.variant

  @property
  def tensors(self) -> list[tf.Tensor]:
    return [tf.constant(array) for array in self.inputs]

  def built(self, **overrides: Any) -> Layer:
    """Returns the layer, with random weights."""
    layer = self.make(**overrides)
    self.outputs(layer, *self.tensors)
    arrays.randomize_weights(layer)
    return layer

  def outputs(self, layer: Layer, *inputs: TensorLike) -> list[tf.Tensor]:
    """Calls the layer as the row says, and returns its flat outputs."""
    if self.training is not None:
      layer = functools.partial(layer, training=self.training)
    return tf.nest.flatten(self.call(layer, *inputs))

  def with_gradients(self, layer: Layer) -> Callable[..., Nest]:
    """Returns a function that gives the outputs, and a loss's gradients."""

    def compute(*inputs: tf.Tensor) -> Nest:
      floats = [tensor for tensor in inputs if is_float(tensor)]
      with tf.GradientTape() as tape:
        tape.watch(floats)
        outputs = self.outputs(layer, *inputs)
        total = list(map(tf.reduce_sum, projections(outputs)))
      if not self.differentiable:
        return outputs, []
      gradients = tape.gradient(total, [*floats, *layer.trainable_weights])
      return outputs, list(map(tf.convert_to_tensor, gradients))

    return compute

  def expected(
    self, weights: Sequence[np.ndarray], inputs: Sequence[np.ndarray]
  ) -> list[np.ndarray]:
    """Returns the reference's flat outputs, computed in float64."""
    wide_weights, wide_inputs = (
      [a.astype(np.float64) if is_float(a) else a for a in group]
      for group in (weights, inputs)
    )
    return tf.nest.flatten(self.reference(wide_weights, *wide_inputs))


@dataclasses.dataclass(frozen=True)
class OptimizerCase(Case):
  """An optimizer. `reference` takes a weight through all gradients."""

  reference: Callable[[np.ndarray, Sequence[np.ndarray]], np.ndarray]


def is_float(array: np.ndarray | tf.Tensor) -> bool:
  return bool(tf.as_dtype(array.dtype).is_floating)


def assert_all_close(
  results: Nest, expected: Nest, tolerance: float = 2e-5
) -> None:
  """Compares nests of arrays, in their shapes too. NaN equals nothing."""
  results, expected = tf.nest.flatten(results), tf.nest.flatten(expected)
  assert len(results) == len(expected)
  for result, value in zip(results, expected):
    assert np.shape(result) == np.shape(value)
    np.testing.assert_allclose(
      np.asarray(result).astype(np.float64),
      np.asarray(value).astype(np.float64),
      rtol=tolerance,
      atol=tolerance,
      equal_nan=False,
    )


def projections(outputs: Sequence[Any]) -> list[Any]:
  """Returns each float output times random numbers: the terms of a loss."""
  return [
    y * arrays.normal(*y.shape, seed=9 + index).astype(np.float16).tolist()
    for index, y in enumerate(outputs)
    if is_float(y)
  ]
