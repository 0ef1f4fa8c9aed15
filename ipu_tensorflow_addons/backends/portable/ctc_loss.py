"""Connectionist temporal classification's loss (Graves et al., 2006).

There are T steps of B sequences, with C classes and up to L labels.
`ctc_lattice` explains the S states that a path runs through.
"""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import (
  ctc_lattice,
  log_space,
  tensors,
)


def log_likelihood(
  blank: int,
  log_probs: tf.Tensor,
  labels: tf.Tensor,
  label_lengths: tf.Tensor,
  data_lengths: tf.Tensor,
) -> tf.Tensor:
  """Returns `[B]`, each `log P(labels | data)`. Blanks pad the labels."""
  steps, batch, _ = tensors.shape_of(log_probs)
  state_classes = _interleave_blanks(labels, blank, batch)
  two_before = ctc_lattice.pad_states(state_classes, 2, 0, blank)[:, :-2]
  position = tf.range(tensors.shape_of(state_classes)[1])
  last = 2 * label_lengths[:, None]
  lattice = ctc_lattice.Lattice(
    is_step=tf.transpose(tf.sequence_mask(data_lengths, steps))[..., None],
    may_skip_to=tf.not_equal(state_classes, two_before),
    is_end=tf.equal(position, last) | tf.equal(position, last - 1),
  )
  emissions = _gather_classes(log_probs, state_classes)
  return ctc_lattice.log_likelihood(emissions, lattice)


def ctc_loss(
  labels: tf.Tensor,
  data: tf.Tensor,
  label_lengths: tf.Tensor,
  data_lengths: tf.Tensor,
  blank: int,
  from_logits: bool,
  likelihood: Callable[..., tf.Tensor] = log_likelihood,
) -> tf.Tensor:
  """Returns `[B]`, each sequence's `-log P(labels | data)`.

  Args:
    labels: `[B, L]`.
    data: `[T, B, C]`, logits or log-probabilities.
    label_lengths: `[B]`.
    data_lengths: `[B]`.
    blank: The class that stands for no label.
    from_logits: Whether the data are logits.
    likelihood: Computes what `log_likelihood` does.
  """
  is_label = tf.sequence_mask(label_lengths, tensors.shape_of(labels)[1])
  labels = tf.where(is_label, labels, blank)
  log_probs, _ = log_space.from_data(data, data_lengths, from_logits)

  loss = -likelihood(blank, log_probs, labels, label_lengths, data_lengths)

  if not from_logits:
    # Poplar's gradient is softmax minus posterior in this form too. This term
    # is zero, and adds the softmax.
    total = tf.reduce_sum(tf.exp(log_probs), [0, 2])
    loss += total - tf.stop_gradient(total)
  return -log_space.with_infinity(-loss)


def _interleave_blanks(
  labels: tf.Tensor, blank: int, batch: tensors.Size
) -> tf.Tensor:
  """Returns each state's class, `[B, S]`: blank, label, ..., label, blank."""
  width = tensors.shape_of(labels)[1]
  pairs = tf.stack([tf.fill(tf.shape(labels), blank), labels], axis=2)
  all_but_last = tf.reshape(pairs, [batch, 2 * width])
  return ctc_lattice.pad_states(all_but_last, 0, 1, blank)


def _gather_classes(
  log_probs: tf.Tensor, state_classes: tf.Tensor
) -> tf.Tensor:
  """Returns the log-probability of each state's class, `[T, B, S]`."""
  steps, batch, classes = tensors.shape_of(log_probs)
  states = tensors.shape_of(state_classes)[1]
  # Whole rows are quick to gather, and to scatter in the gradient.
  by_class = tf.transpose(tf.reshape(log_probs, [steps, batch * classes]))
  rows = state_classes + classes * tf.range(batch)[:, None]
  emissions = tf.transpose(tf.gather(by_class, tf.reshape(rows, [-1])))
  return tf.reshape(emissions, [steps, batch, states])
