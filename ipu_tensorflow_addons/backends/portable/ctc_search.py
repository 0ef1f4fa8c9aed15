"""CTC's prefix beam search, in tensors so that XLA can compile it.

There are T steps of B sequences, with C classes and a beam of W prefixes. At
each step a prefix either stays as it is or grows by one label, and the W most
probable of those candidates make the next beam.
"""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import log_space, loops, tensors

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class _Beams(NamedTuple):
  """The W best prefixes of B sequences. All but `labels` are `[B, W]`.

  Attributes:
    ends_in_blank: The log-probability of the prefix's paths that end in blank.
    ends_in_label: That of its paths that end in its last label.
    last_label: That label, or the blank if the prefix is empty.
    length: The number of its labels.
    key: A 64-bit hash of the prefix.
    parent_key: That of the prefix without its last label.
    labels: `[B, W, T]`, the prefix, padded with blanks.
  """

  ends_in_blank: tf.Tensor
  ends_in_label: tf.Tensor
  last_label: tf.Tensor
  length: tf.Tensor
  key: tf.Tensor
  parent_key: tf.Tensor
  labels: tf.Tensor


def beam_search(
  data: tf.Tensor,
  lengths: tf.Tensor,
  width: int,
  top_paths: int,
  blank: int,
  from_logits: bool,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
  """Returns the P = `top_paths` most probable labellings of data `[T, B, C]`.

  Returns:
    Their log-probabilities `[B, P]`, lengths `[B, P]` and labels `[B, P, T]`.
  """
  steps, batch, classes = tensors.shape_of(data)
  log_probs, is_step = log_space.from_data(
    tf.stop_gradient(data), lengths, from_logits
  )
  dtype = log_probs.dtype
  # A step that is certain to be blank changes no prefix's probability.
  log_probs = tf.where(is_step, log_probs, _certain_of(blank, classes, dtype))

  shape = [batch, width]
  only_empty_prefix = _Beams(
    ends_in_blank=tf.broadcast_to(_certain_of(0, width, dtype), shape),
    ends_in_label=tf.fill(shape, tf.constant(log_space.ZERO, dtype)),
    last_label=tf.fill(shape, blank),
    length=tf.zeros(shape, tf.int32),
    key=tf.zeros(shape, tf.int64),
    parent_key=tf.zeros(shape, tf.int64),
    labels=tf.fill([*shape, steps], blank),
  )

  def step(beams: loops.State, step_log_probs: tf.Tensor) -> _Beams:
    return _best_of(*_candidates(_Beams(*beams), step_log_probs, blank))

  final = loops.fold(step, tuple(only_empty_prefix), [log_probs])
  best = _Beams(*(part[:, :top_paths] for part in final))
  scores = log_space.add(best.ends_in_blank, best.ends_in_label)
  return (
    tf.cast(log_space.with_infinity(scores), data.dtype),
    tf.where(log_space.is_zero(scores), 0, best.length),
    best.labels,
  )


def _certain_of(index: int, size: tensors.Size, dtype: tf.DType) -> tf.Tensor:
  """Returns `size` log-probabilities, of which only one is possible."""
  one_hot = tf.one_hot(index, size, 0.0, log_space.ZERO, dtype=tf.float32)
  return tf.cast(one_hot, dtype)


def _candidates(
  beams: _Beams, log_probs: tf.Tensor, blank: int
) -> tuple[_Beams, tf.Tensor, int]:
  """Extends every path by a step whose log-probabilities are `[B, C]`.

  Returns:
    The same prefixes with their new probabilities; the log-probability of each
    prefix grown by each class, `[B, W * C]`; and C.
  """
  batch, width, _ = tensors.shape_of(beams.labels)
  classes = int(log_probs.shape[-1])
  zero = tf.constant(log_space.ZERO, log_probs.dtype)
  total = log_space.add(beams.ends_in_blank, beams.ends_in_label)

  # A prefix can grow by its own last label only after a blank.
  is_repeat = tf.equal(tf.range(classes), beams.last_label[..., None])
  grown = tf.where(is_repeat, beams.ends_in_blank[..., None], total[..., None])
  grown = tf.reshape(grown + log_probs[:, None], [batch, width * classes])

  # A prefix whose parent is in the beam has a duplicate in `grown`.
  is_alive = ~log_space.is_zero(total)
  is_parent = tf.equal(beams.parent_key[..., None], beams.key[:, None])
  is_parent &= is_alive[:, None]
  has_parent = tf.reduce_any(is_parent, 2) & is_alive & (beams.length > 0)
  parent = tf.argmax(tf.cast(is_parent, tf.int32), 2, tf.int32)
  duplicate = parent * classes + beams.last_label

  # The prefix takes over its duplicate's paths.
  by_repeating = beams.ends_in_label + tf.gather(
    log_probs, beams.last_label, batch_dims=1
  )
  from_parent = tf.where(
    has_parent, tf.gather(grown, duplicate, batch_dims=1), zero
  )
  unchanged = beams._replace(
    ends_in_blank=total + log_probs[:, blank, None],
    ends_in_label=log_space.add(by_repeating, from_parent),
  )

  duplicate_counts = tf.math.unsorted_segment_sum(
    tf.cast(has_parent, tf.int32),
    duplicate + width * classes * tf.range(batch)[:, None],
    batch * width * classes,
  )
  is_duplicate = tf.reshape(duplicate_counts, tf.shape(grown)) > 0
  is_blank = tf.equal(tf.range(width * classes) % classes, blank)
  return unchanged, tf.where(is_duplicate | is_blank, zero, grown), classes


def _best_of(unchanged: _Beams, grown: tf.Tensor, classes: int) -> _Beams:
  """Returns the W most probable prefixes among those of `_candidates`."""
  _, width, steps = tensors.shape_of(unchanged.labels)
  zero = tf.constant(log_space.ZERO, grown.dtype)
  total = log_space.add(unchanged.ends_in_blank, unchanged.ends_in_label)
  score, choice = tf.math.top_k(tf.concat([total, grown], 1), width)
  stays = choice < width
  source = tf.where(stays, choice, (choice - width) // classes)
  label = (choice - width) % classes
  old = _Beams(*(tf.gather(part, source, batch_dims=1) for part in unchanged))
  is_new_place = (
    tf.equal(tf.range(steps), old.length[..., None]) & ~stays[..., None]
  )
  return _Beams(
    ends_in_blank=tf.where(stays, old.ends_in_blank, zero),
    ends_in_label=tf.where(stays, old.ends_in_label, score),
    last_label=tf.where(stays, old.last_label, label),
    length=old.length + tf.cast(~stays, tf.int32),
    key=tf.where(stays, old.key, _extended_key(old.key, label)),
    parent_key=tf.where(stays, old.parent_key, old.key),
    labels=tf.where(is_new_place, label[..., None], old.labels),
  )


def _extended_key(key: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
  """Returns the hash of a prefix that has grown by a label."""
  mixed = (key + tf.cast(label, tf.int64) + 1) * _HASH_MULTIPLIER
  return tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, 29))
