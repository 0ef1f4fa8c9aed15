"""Arithmetic on the logarithms of probabilities, for CTC."""

from __future__ import annotations

import functools
import math

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors

# Stands for log(0), whose true value would make NaN of sums and gradients.
ZERO = -1e30


def add(*terms: tf.Tensor) -> tf.Tensor:
  """Returns the logarithm of the sum of the terms' probabilities."""
  largest = tf.stop_gradient(functools.reduce(tf.maximum, terms))
  return largest + tf.math.log(sum(tf.exp(term - largest) for term in terms))


def only_where(
  is_possible: tf.Tensor, log_probs: tf.Tensor | float, dtype: tf.DType
) -> tf.Tensor:
  """Returns `log_probs` where the condition holds, and `ZERO` elsewhere."""
  zero = tf.constant(ZERO, dtype)
  return tf.where(is_possible, tf.cast(log_probs, dtype), zero)


def is_zero(log_probs: tf.Tensor) -> tf.Tensor:
  """Returns where the probability is zero, whatever was added to `ZERO`."""
  return log_probs < ZERO / 2


def with_infinity(log_probs: tf.Tensor) -> tf.Tensor:
  """Replaces `ZERO` with the true logarithm of zero, for a final result."""
  minus_infinity = tf.constant(-math.inf, log_probs.dtype)
  return tf.where(is_zero(log_probs), minus_infinity, log_probs)


def from_data(
  data: tf.Tensor, lengths: tf.Tensor, from_logits: bool
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns log-probabilities `[T, B, C]`, and the valid steps `[T, B, 1]`."""
  steps = tensors.shape_of(data)[0]
  is_step = tf.transpose(tf.sequence_mask(lengths, steps))[..., None]
  data = tensors.zero_where_masked(tensors.widen(data), is_step)
  log_probs = tf.nn.log_softmax(data) if from_logits else data
  floor = tf.constant(ZERO, data.dtype)
  return tf.where(log_probs < floor, floor, log_probs), is_step
