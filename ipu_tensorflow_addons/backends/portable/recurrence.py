"""A scan over time, which is compiled together with its own backward scan.

TensorFlow's gradient of a loop keeps every intermediate value, and adds to the
weights' gradients at each step. This keeps only the states and the products,
redoes a step's cheap remainder, and takes the weights' gradients once.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, ClassVar, Protocol, Sequence, Tuple

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import (
  compilation,
  gradients,
  loops,
  tensors,
)

State = Tuple[tf.Tensor, ...]
Multiply = Callable[[int, tf.Tensor], tf.Tensor]

_LEAST_COMPILED_SIZE = 2**13


class Step(Protocol):
  """Returns the next state. It is hashable, and equal steps share their code.

  `multiply(n, x)` applies the nth of the weights to x. A step calls it once for
  each n, in order.
  """

  # Whether all that it does with the first slice is to add the first product.
  ADDS_SLICE: ClassVar[bool]

  def __call__(
    self, state: State, slices: State, constants: Any, multiply: Multiply
  ) -> State: ...


def _affine(x: tf.Tensor, kernel: tf.Tensor, *bias: tf.Tensor) -> tf.Tensor:
  return tf.matmul(x, kernel) + bias[0] if bias else tf.matmul(x, kernel)


@dataclasses.dataclass(frozen=True)
class _Scan:
  """Its inputs are the state, sequences and weights. See `scan`."""

  step: Step

  def _advance(
    self,
    old: State,
    slices: State,
    valid: State,
    fixed: Any,
    multiply: Multiply,
  ) -> State:
    new = self.step(old, slices, fixed, multiply)
    if not valid:
      return new
    is_valid = tf.expand_dims(valid[0], 1)
    return tuple(tf.where(is_valid, a, b) for a, b in zip(new, old))

  def plain(self, inputs: Any, constants: Any) -> tuple[State, tf.Tensor]:
    (state, sequences, weights), (_, masks, fixed) = inputs, constants
    count = len(sequences)

    def multiply(n: int, x: tf.Tensor) -> tf.Tensor:
      return _affine(x, *weights[n])

    def step(old: State, *slices: tf.Tensor) -> State:
      return self._advance(old, slices[:count], slices[count:], fixed, multiply)

    return loops.scan(step, state, [*sequences, *masks])

  def forward(self, inputs: Any, constants: Any) -> Any:
    (state, sequences, weights), (steps, masks, fixed) = inputs, constants
    length, batch, _ = tensors.shape_of(sequences[0])

    def body(old: State, given: Any) -> Any:
      products = []

      def multiply(n: int, x: tf.Tensor) -> tf.Tensor:
        products.append(_affine(x, *weights[n]))
        return products[n]

      slices, valid = given
      new = self._advance(old, slices, valid, fixed, multiply)
      return new, (new[0], old, products)

    def stack_of(width: tensors.Size) -> tf.Tensor:
      return tf.zeros([length, batch, width], state[0].dtype)

    states = (stack_of(tensors.shape_of(state[0])[1]),) * len(state)
    like = (states[0], states, [stack_of(w[0].shape[1]) for w in weights])
    last, (history, *kept) = loops.record(
      body, state, (sequences, masks), like, steps
    )
    return (last, history), kept

  def backward(
    self, inputs: Any, constants: Any, kept: Any, d_outputs: Any
  ) -> Any:
    (_, sequences, weights), (steps, masks, fixed) = inputs, constants
    (states, products), (d_last, d_history) = kept, d_outputs
    # In the loop, each product would transpose its kernel again.
    transposes = [tf.transpose(kernel) for kernel, *_ in weights]

    def body(d_new: State, given: Any) -> Any:
      old, slices, valid, known, d_shown = given
      factors = []

      def multiply(n: int, x: tf.Tensor) -> tf.Tensor:
        factors.append(x)
        return known[n]

      ys = list(self._advance(old, slices, valid, fixed, multiply))
      dys = [d_new[0] + d_shown, *d_new[1:]]
      d_known: list[tf.Tensor] = []
      for n in reversed(range(len(weights))):
        d_known[:0] = tf.gradients(ys, known[n], dys)
        ys.append(factors[n])
        dys.append(tf.matmul(d_known[0], transposes[n]))
      d_all = tf.gradients(ys, [*old, *slices], dys)
      d_old, d_slices = d_all[: len(old)], d_all[len(old) :]
      return tuple(d_old), (d_slices, d_known, factors)

    given = (states, sequences, masks, products, d_history)
    like = (sequences, products, [d_history] * len(weights))
    d_first, (d_sequences, d_products, factors) = loops.record(
      body, d_last, given, like, steps, backwards=True
    )
    if self.step.ADDS_SLICE:  # XLA then drops one of two equal stacks.
      d_sequences = (d_products[0], *d_sequences[1:])
    d_weights = [
      _weight_gradients(x, dy)[: len(pair)]
      for x, dy, pair in zip(factors, d_products, weights)
    ]
    return d_first, d_sequences, d_weights


def _weight_gradients(x: tf.Tensor, dy: tf.Tensor) -> list[tf.Tensor]:
  x, dy = (tf.reshape(part, [-1, part.shape[-1]]) for part in (x, dy))
  return [tf.matmul(x, dy, transpose_a=True), tf.reduce_sum(dy, 0)]


def scan(
  step: Step,
  state: Sequence[tf.Tensor],
  sequences: Sequence[tf.Tensor],
  weights: Sequence[Sequence[tf.Tensor]] = (),
  mask: tf.Tensor | None = None,
  constants: Sequence[tf.Tensor] = (),
) -> tuple[State, tf.Tensor]:
  """Returns the last state, and its first part after each step, stacked.

  Args:
    step: What to repeat.
    state: Its parts, each `[B, U]`.
    sequences: Each `[T, B, N]`, of which a step gets one slice.
    weights: For each product in a step, a kernel and perhaps a bias.
    mask: `[T, B]`. A step that is false leaves the state as it was.
    constants: Each `[B, U]`. They get no gradient.
  """
  kernel, masks = _Scan(step), [] if mask is None else [mask]
  steps = tf.convert_to_tensor(tensors.shape_of(sequences[0])[0])
  inputs = (tuple(state), tuple(sequences), [list(pair) for pair in weights])
  given = (steps, tuple(masks), tuple(constants))
  if compilation.is_worthwhile(sequences[0].shape, _LEAST_COMPILED_SIZE):
    return gradients.compiled(kernel, inputs, given)
  return kernel.plain(inputs, given)
