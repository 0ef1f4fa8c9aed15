"""`cell_scan.scan` for XLA, with a backward scan of its own.

TensorFlow's gradient of a loop keeps every intermediate value, and adds to the
weights' gradients at each step. This keeps only the states and the products,
redoes a step's cheap remainder, and takes the weights' gradients once.
"""

from __future__ import annotations

import dataclasses

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.portable import cell_scan, tensors
from ipu_tensorflow_addons.backends.portable.cell_scan import Constants, Inputs
from ipu_tensorflow_addons.backends.portable.loops import State
from ipu_tensorflow_addons.backends.portable.speed import (
  compilation,
  custom_gradients,
  xla_loops,
)

_MIN_COMPILED_SIZE = 2**13


def scan(
  step: cell_scan.Step, inputs: Inputs, constants: Constants
) -> tuple[State, tf.Tensor]:
  """Returns what `cell_scan.scan` does, compiled if that is worthwhile."""
  if compilation.is_worthwhile(inputs.sequences[0].shape, _MIN_COMPILED_SIZE):
    return custom_gradients.call(_Kernel(step), inputs, constants)
  return cell_scan.scan(step, inputs, constants)


@dataclasses.dataclass(frozen=True)
class _Kernel:
  """Its residuals are the state before each step, and each step's products."""

  step: cell_scan.Step

  def plain(self, inputs: Inputs, constants: Constants) -> Nest:
    return cell_scan.scan(self.step, inputs, constants)

  def forward(self, inputs: Inputs, constants: Constants) -> tuple[Nest, Nest]:
    def body(state: State, at_step: Nest) -> tuple[State, Nest]:
      slices, mask = at_step
      products = []

      def multiply(n: int, x: tf.Tensor) -> tf.Tensor:
        products.append(cell_scan.affine(x, *inputs.weights[n]))
        return products[n]

      next_state = cell_scan.masked_step(
        self.step, state, slices, mask, constants.dropout, multiply
      )
      return next_state, (next_state[0], state, products)

    steps, batch, _ = inputs.sequences[0].shape
    h = inputs.state[0]

    def stack_of(width: int) -> tf.Tensor:
      return tf.zeros([steps, batch, width], h.dtype)

    like_outputs = stack_of(tensors.shape_of(h)[1])
    like_states = (like_outputs,) * len(inputs.state)
    like_products = [stack_of(kernel.shape[1]) for kernel, *_ in inputs.weights]
    last_state, (outputs, states, products) = xla_loops.scan(
      body,
      inputs.state,
      sequences=(inputs.sequences, constants.mask),
      stacks_like=(like_outputs, like_states, like_products),
    )
    return (last_state, outputs), (states, products)

  def backward(
    self, inputs: Inputs, constants: Constants, residuals: Nest, d_outputs: Nest
  ) -> Nest:
    states, products = residuals
    d_last_state, d_history = d_outputs
    # In the loop, each product would transpose its kernel again.
    transposes = [tf.transpose(kernel) for kernel, *_ in inputs.weights]

    def body(d_next_state: State, at_step: Nest) -> tuple[State, Nest]:
      state, slices, mask, step_products, d_output = at_step
      factors = []  # What the step multiplied by each kernel.

      def recall_product(n: int, x: tf.Tensor) -> tf.Tensor:
        factors.append(x)
        return step_products[n]

      next_state = cell_scan.masked_step(
        self.step, state, slices, mask, constants.dropout, recall_product
      )
      # A recalled product is cut off from its factor. So from the last product
      # to the first, its gradient is carried back by hand, and the factor joins
      # the tensors whose gradients are known.
      ys = list(next_state)
      d_ys = [d_next_state[0] + d_output, *d_next_state[1:]]
      d_products: list[tf.Tensor] = []
      for n in reversed(range(len(transposes))):
        (d_product,) = tf.gradients(ys, step_products[n], d_ys)
        d_products.insert(0, d_product)
        ys.append(factors[n])
        d_ys.append(tf.matmul(d_product, transposes[n]))
      gradients = tf.gradients(ys, [*state, *slices], d_ys)
      d_state, d_slices = gradients[: len(state)], gradients[len(state) :]
      return tuple(d_state), (d_slices, d_products, factors)

    d_first_state, (d_sequences, d_products, factors) = xla_loops.scan(
      body,
      d_last_state,
      sequences=(states, inputs.sequences, constants.mask, products, d_history),
      stacks_like=(inputs.sequences, products, [d_history] * len(products)),
      reverse=True,
    )
    if self.step.ADDS_SLICE_TO_PRODUCT:
      # The two gradients are equal, so XLA need not fill a stack for each.
      d_sequences = (d_products[0], *d_sequences[1:])
    d_weights = []
    for weights, factor, d_product in zip(inputs.weights, factors, d_products):
      d_kernel, d_bias = _affine_gradients(factor, d_product)
      has_bias = len(weights) == 2
      d_weights.append([d_kernel, d_bias] if has_bias else [d_kernel])
    return d_first_state, d_sequences, d_weights


def _affine_gradients(
  x: tf.Tensor, dy: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the gradients of `kernel` and `bias` in `y = x @ kernel + bias`."""
  x = tf.reshape(x, [-1, x.shape[-1]])
  dy = tf.reshape(dy, [-1, dy.shape[-1]])
  return tf.matmul(x, dy, transpose_a=True), tf.reduce_sum(dy, 0)
