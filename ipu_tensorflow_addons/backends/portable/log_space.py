"""Arithmetic on the logarithms of probabilities, for CTC."""

from __future__ import annotations

import functools
import math

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors

# Stands for log(0), whose true value would make NaN of sums and gradients.
ZERO = -1e30


def add(*terms: tf.Tensor) -> tf.Tensor:
  largest = tf.stop_gradient(functools.reduce(tf.maximum, terms))
  return largest + tf.math.log(sum(tf.exp(term - largest) for term in terms))


def is_zero(values: tf.Tensor) -> tf.Tensor:
  return values < ZERO / 2


def with_infinity(values: tf.Tensor) -> tf.Tensor:
  return tf.where(is_zero(values), tf.constant(-math.inf, values.dtype), values)


def from_data(
  data: tf.Tensor, lengths: tf.Tensor, from_logits: bool
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns log-probabilities `[T, B, C]`, and the valid steps `[T, B, 1]`."""
  steps = tensors.shape_of(data)[0]
  is_step = tf.transpose(tf.sequence_mask(lengths, steps))[..., None]
  data = tensors.widen(data)
  # Padding may hold anything, even NaN.
  data = tf.where(is_step, data, tf.zeros([], data.dtype))
  log_probs = tf.nn.log_softmax(data) if from_logits else data
  floor = tf.constant(ZERO, data.dtype)
  return tf.where(log_probs < floor, floor, log_probs), is_step
