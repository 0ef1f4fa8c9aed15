"""Correct functions, and faults to plant in their gradients."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

# Maps the right gradient to a wrong one.
Fault = Callable[[tf.Tensor], tf.Tensor]


class Function(NamedTuple):
  """A function with right gradients, and the shapes of its arguments."""

  fn: Callable[..., Any]
  shapes: Sequence[Sequence[int]]

  def arrays(self, dtype: str, seed: int) -> list[np.ndarray]:
    generator = np.random.default_rng(seed)
    return [generator.normal(size=s).astype(dtype) for s in self.shapes]


def _standardize(x: tf.Tensor) -> tf.Tensor:
  mean, variance = tf.nn.moments(x, [-1], keepdims=True)
  return (x - mean) * tf.math.rsqrt(variance + 1e-3)


def _recur(x: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
  h = tf.zeros_like(x[0])
  for step in tf.unstack(x):
    h = tf.tanh(step + h @ w / 2)
  return h


_PADDING = [[0, 0], [1, 1], [1, 1], [0, 0]]
_IMAGE_AND_KERNEL = [(2, 7, 7, 3), (3, 3, 3, 4)]

FUNCTIONS = {
  "matmul": Function(tf.matmul, [(4, 5), (5, 3)]),
  "convolution": Function(
    lambda x, k: tf.nn.conv2d(x, k, 1, "VALID"), _IMAGE_AND_KERNEL
  ),
  "padded strided convolution": Function(
    lambda x, k: tf.nn.conv2d(x, k, 2, _PADDING), _IMAGE_AND_KERNEL
  ),
  "scalar": Function(tf.sin, [()]),
  "large tanh": Function(tf.tanh, [(100, 100)]),
  "softmax": Function(lambda x: tf.nn.softmax(3 * x), [(4, 10)]),
  "log-sum-exp": Function(tf.reduce_logsumexp, [(6, 8)]),
  "logarithm near 0": Function(lambda x: tf.math.log(x * x + 1e-4), [(5, 6)]),
  "normalization": Function(_standardize, [(4, 8)]),
  "recurrence": Function(_recur, [(8, 2, 4), (4, 4)]),
  "relu": Function(tf.nn.relu, [(20, 20)]),
  "relu network's loss": Function(
    lambda x, w: tf.reduce_mean(tf.square(tf.nn.relu(x @ w) - 1)),
    [(16, 8), (8, 32)],
  ),
  "max pooling": Function(
    lambda x: tf.reduce_max(tf.reshape(x, [-1, 4]), 1), [(8, 16)]
  ),
  "sparse lookup": Function(lambda t: tf.gather(t, [3, 0, 3]) ** 2, [(5, 4)]),
  "offset of 100": Function(lambda x: tf.sin(x + 100) + 100, [(3, 4)]),
}


def _pattern(gradient: tf.Tensor) -> tf.Tensor:
  signs = np.random.default_rng(0).choice([-1.0, 1.0], gradient.shape)
  return tf.constant(signs, gradient.dtype)


def _is_largest(gradient: tf.Tensor) -> tf.Tensor:
  sizes = tf.abs(gradient)
  return tf.cast(sizes == tf.reduce_max(sizes), gradient.dtype)


FAULTS: dict[str, Fault] = {
  "1% too large": lambda g: g * 1.01,
  "1% too small": lambda g: g * 0.99,
  "1% either way": lambda g: g * (1 + 0.01 * _pattern(g)),
  "1% of the mean size added": lambda g: g + 0.01 * tf.reduce_mean(tf.abs(g)),
  "1% in one element": lambda g: g * (1 + 0.01 * _is_largest(g)),
  "one element dropped": lambda g: g * (1 - _is_largest(g)),
}


def plant(
  fn: Callable[..., Any], fault: Fault, place: int = 0
) -> Callable[..., Any]:
  """Returns `fn`, with a fault in the gradient for one argument."""

  @tf.custom_gradient
  def spoil(x: tf.Tensor) -> Any:
    return tf.identity(x), lambda dy: fault(tf.convert_to_tensor(dy))

  return lambda *xs: fn(*xs[:place], spoil(xs[place]), *xs[place + 1 :])
