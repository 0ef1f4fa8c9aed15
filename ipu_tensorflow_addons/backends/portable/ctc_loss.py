"""Connectionist temporal classification's loss (Graves et al., 2006)."""

from __future__ import annotations

import dataclasses
from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import (
  compilation,
  gradients,
  log_space,
  loops,
  tensors,
)

_LEAST_COMPILED_SIZE = 2**12


def _only(is_possible: tf.Tensor, log_probs: Any, dtype: tf.DType) -> tf.Tensor:
  zero = tf.constant(log_space.ZERO, dtype)
  return tf.where(is_possible, tf.cast(log_probs, dtype), zero)


def _margined(
  values: tf.Tensor, left: int, right: int, fill: float = log_space.ZERO
) -> tf.Tensor:
  """Pads each row with `fill`, by default with states that are impossible."""
  # Some releases of `tf.vectorized_map` ignore `constant_values`, so that goes
  # in a row which they have no need to vectorize.
  zeros = tf.zeros(tensors.shape_of(values)[1:], values.dtype)
  margins = tf.pad(zeros, [[left, right]], constant_values=fill)
  return tf.pad(values, [[0, 0], [left, right]]) + margins


def _next_alpha(
  margined: tf.Tensor, slices: Sequence[tf.Tensor], may_skip: tf.Tensor
) -> tf.Tensor:
  emission, is_step = slices
  alpha, moved = margined[:, 2:], margined[:, 1:-1]
  skipped = _only(may_skip, margined[:, :-2], alpha.dtype)
  return tf.where(
    is_step, log_space.add(alpha, moved, skipped) + emission, alpha
  )


def _first_alpha(emissions: tf.Tensor) -> tf.Tensor:
  _, batch, states = tensors.shape_of(emissions)
  position = tf.broadcast_to(tf.range(states), [batch, states])
  return _only(tf.equal(position, 0), 0, emissions.dtype)


def _total(alpha: tf.Tensor, is_end: tf.Tensor) -> tf.Tensor:
  return tf.reduce_logsumexp(_only(is_end, alpha, alpha.dtype), axis=1)


@dataclasses.dataclass(frozen=True)
class _Paths:
  """Sums over all paths, given each state's log-probability, `[T, B, S]`.

  Its constants are T, the valid steps `[T, B, 1]`, and two of `[B, S]`: the
  states that a path may skip to, and those where it may end.
  """

  def plain(self, emissions: tf.Tensor, constants: Any) -> tf.Tensor:
    _, is_step, may_skip, is_end = constants

    def step(state: Any, *slices: tf.Tensor) -> Any:
      return (_next_alpha(_margined(state[0], 2, 0), slices, may_skip),)

    (alpha,) = loops.fold(
      step, (_first_alpha(emissions),), [emissions, is_step]
    )
    return _total(alpha, is_end)

  def forward(self, emissions: tf.Tensor, constants: Any) -> Any:
    steps, is_step, may_skip, is_end = constants

    def step(state: Any, slices: Any) -> Any:
      margined = compilation.apart(_margined(state[0], 2, 0))
      alpha = _next_alpha(margined, slices, may_skip)
      return (alpha,), alpha

    (alpha,), alphas = loops.record(
      step, (_first_alpha(emissions),), (emissions, is_step), emissions, steps
    )
    return _total(alpha, is_end), alphas

  def backward(
    self,
    emissions: tf.Tensor,
    constants: Any,
    alphas: tf.Tensor,
    d_total: tf.Tensor,
  ) -> tf.Tensor:
    steps, is_step, may_skip, is_end = constants
    dtype = emissions.dtype
    may_skip_from = tf.pad(may_skip, [[0, 0], [0, 2]])[:, 2:]

    def step(state: Any, slices: Any) -> Any:
      (beta,), (emission, is_step) = state, slices
      onward = compilation.apart(_margined(beta + emission, 0, 2))
      skipped = _only(may_skip_from, onward[:, 2:], dtype)
      earlier = log_space.add(onward[:, :-2], onward[:, 1:-1], skipped)
      return (tf.where(is_step, earlier, beta),), beta

    last = (_only(is_end, 0, dtype),)
    _, betas = loops.record(
      step, last, (emissions, is_step), emissions, steps, backwards=True
    )
    # Dividing by each step's own sum cancels most of the rounding.
    posterior = tf.nn.softmax(alphas + betas)
    return tf.where(is_step, posterior * d_total[:, None], tf.zeros([], dtype))


def _log_likelihood(
  labels: tf.Tensor,
  log_probs: tf.Tensor,
  label_lengths: tf.Tensor,
  is_step: tf.Tensor,
  blank: int,
) -> tf.Tensor:
  steps, batch, classes = tensors.shape_of(log_probs)
  width = 2 * tensors.shape_of(labels)[1]

  # A path runs through the states blank, label, blank, ..., label, blank.
  pairs = tf.stack([tf.fill(tf.shape(labels), blank), labels], axis=2)
  states = _margined(tf.reshape(pairs, [batch, width]), 0, 1, blank)
  two_back = _margined(states, 2, 0, blank)[:, :-2]
  may_skip = tf.not_equal(states, two_back)
  # Whole rows are quick to gather, and to scatter in the gradient.
  by_class = tf.transpose(tf.reshape(log_probs, [steps, batch * classes]))
  rows = states + classes * tf.range(batch)[:, None]
  emissions = tf.transpose(tf.gather(by_class, tf.reshape(rows, [-1])))
  emissions = tf.reshape(emissions, [steps, batch, width + 1])

  position, last = tf.range(width + 1), 2 * label_lengths[:, None]
  is_end = tf.equal(position, last) | tf.equal(position, last - 1)
  constants = (tf.convert_to_tensor(steps), is_step, may_skip, is_end)
  if compilation.is_worthwhile(emissions.shape, _LEAST_COMPILED_SIZE):
    return gradients.compiled(_Paths(), emissions, constants)
  return _Paths().plain(emissions, constants)


def ctc_loss(
  labels: tf.Tensor,
  data: tf.Tensor,
  label_lengths: tf.Tensor,
  data_lengths: tf.Tensor,
  blank: int,
  from_logits: bool,
) -> tf.Tensor:
  is_label = tf.sequence_mask(label_lengths, tensors.shape_of(labels)[1])
  labels = tf.where(is_label, labels, blank)
  log_probs, is_step = log_space.from_data(data, data_lengths, from_logits)
  loss = -_log_likelihood(labels, log_probs, label_lengths, is_step, blank)
  if not from_logits:
    # Poplar's gradient is softmax minus posterior in this form too. This term
    # is zero, and adds the softmax.
    total = tf.reduce_sum(tf.exp(log_probs), [0, 2])
    loss += total - tf.stop_gradient(total)
  return -log_space.with_infinity(-loss)
