"""Connectionist temporal classification's loss (Graves et al., 2006)."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import log_space, loops, tensors


def _shifted(alpha: tf.Tensor, places: int) -> tf.Tensor:
  padded = tf.pad(alpha, [[0, 0], [places, 0]], constant_values=log_space.ZERO)
  return padded[:, :-places]


def _log_likelihood(
  labels: tf.Tensor,
  log_probs: tf.Tensor,
  label_lengths: tf.Tensor,
  is_step: tf.Tensor,
  blank: int,
) -> tf.Tensor:
  steps, batch, classes = tensors.shape_of(log_probs)
  width = 2 * tensors.shape_of(labels)[1]
  zero = tf.constant(log_space.ZERO, log_probs.dtype)

  # A path runs through the states blank, label, blank, ..., label, blank.
  pairs = tf.stack([tf.fill(tf.shape(labels), blank), labels], axis=2)
  states = tf.pad(
    tf.reshape(pairs, [batch, width]), [[0, 0], [0, 1]], constant_values=blank
  )
  two_back = tf.pad(states, [[0, 0], [2, 0]], constant_values=blank)[:, :-2]
  may_skip = tf.not_equal(states, two_back)
  emissions = tf.gather(
    tf.reshape(log_probs, [steps, batch * classes]),
    states + classes * tf.range(batch)[:, None],
    axis=1,
  )

  def step(
    state: tuple[tf.Tensor, ...], emission: tf.Tensor, valid: tf.Tensor
  ) -> tuple[tf.Tensor, ...]:
    (alpha,) = state
    skipped = tf.where(may_skip, _shifted(alpha, 2), zero)
    arrived = log_space.add(alpha, _shifted(alpha, 1), skipped)
    return (tf.where(valid, arrived + emission, alpha),)

  position = tf.broadcast_to(tf.range(width + 1), [batch, width + 1])
  start = tf.where(tf.equal(position, 0), tf.zeros_like(zero), zero)
  (alpha,) = loops.fold(step, (start,), [emissions, is_step])
  last = 2 * label_lengths[:, None]
  is_end = tf.equal(position, last) | tf.equal(position, last - 1)
  return tf.reduce_logsumexp(tf.where(is_end, alpha, zero), axis=1)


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
