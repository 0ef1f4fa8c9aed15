"""CTC's prefix beam search, in tensors so that XLA can compile it."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import log_space, loops, tensors

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class _Beams(NamedTuple):
  """The W best prefixes of B sequences. All but `labels` are `[B, W]`."""

  # The log-probability of the paths to each prefix, by how they end.
  in_blank: tf.Tensor
  in_label: tf.Tensor
  last_label: tf.Tensor
  length: tf.Tensor
  # 64-bit hashes of the prefix, and of the prefix without its last label.
  key: tf.Tensor
  parent_key: tf.Tensor
  labels: tf.Tensor  # [B, W, T]


def _extended_key(key: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
  mixed = (key + tf.cast(label, tf.int64) + 1) * _HASH_MULTIPLIER
  return tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, 29))


def _advance(beams: _Beams, log_probs: tf.Tensor, blank: int) -> _Beams:
  batch, width, steps = tensors.shape_of(beams.labels)
  classes = int(log_probs.shape[-1])
  zero = tf.constant(log_space.ZERO, log_probs.dtype)
  total = log_space.add(beams.in_blank, beams.in_label)

  # Each prefix grown by each label, [B, W, C]. A repeat must follow a blank.
  is_repeat = tf.equal(tf.range(classes), beams.last_label[..., None])
  grown = tf.where(is_repeat, beams.in_blank[..., None], total[..., None])
  grown = tf.reshape(grown + log_probs[:, None], [batch, width * classes])

  # A grown prefix that is in the beam already adds to that entry.
  alive = ~log_space.is_zero(total)
  is_parent = tf.equal(beams.parent_key[..., None], beams.key[:, None])
  is_parent &= alive[:, None]
  has_parent = tf.reduce_any(is_parent, 2) & alive & (beams.length > 0)
  parent = tf.argmax(tf.cast(is_parent, tf.int32), 2, tf.int32)
  twin = parent * classes + beams.last_label
  in_blank = total + log_probs[:, blank, None]
  in_label = log_space.add(
    beams.in_label + tf.gather(log_probs, beams.last_label, batch_dims=1),
    tf.where(has_parent, tf.gather(grown, twin, batch_dims=1), zero),
  )
  twins = tf.math.unsorted_segment_sum(
    tf.cast(has_parent, tf.int32),
    twin + width * classes * tf.range(batch)[:, None],
    batch * width * classes,
  )
  is_blank = tf.equal(tf.range(width * classes) % classes, blank)
  grown = tf.where(
    (tf.reshape(twins, tf.shape(grown)) > 0) | is_blank, zero, grown
  )

  candidates = tf.concat([log_space.add(in_blank, in_label), grown], 1)
  score, choice = tf.math.top_k(candidates, width)
  stays = choice < width
  source = tf.where(stays, choice, (choice - width) // classes)
  label = (choice - width) % classes
  old = _Beams(
    *(
      tf.gather(part, source, batch_dims=1)
      for part in beams._replace(in_blank=in_blank, in_label=in_label)
    )
  )
  is_new_place = (
    tf.equal(tf.range(steps), old.length[..., None]) & ~stays[..., None]
  )
  return _Beams(
    in_blank=tf.where(stays, old.in_blank, zero),
    in_label=tf.where(stays, old.in_label, score),
    last_label=tf.where(stays, old.last_label, label),
    length=old.length + tf.cast(~stays, tf.int32),
    key=tf.where(stays, old.key, _extended_key(old.key, label)),
    parent_key=tf.where(stays, old.parent_key, old.key),
    labels=tf.where(is_new_place, label[..., None], old.labels),
  )


def beam_search(
  data: tf.Tensor,
  lengths: tf.Tensor,
  width: int,
  top_paths: int,
  blank: int,
  from_logits: bool,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
  steps, batch, classes = tensors.shape_of(data)
  log_probs, is_step = log_space.from_data(
    tf.stop_gradient(data), lengths, from_logits
  )

  def only(index: int, size: int) -> tf.Tensor:
    return tf.one_hot(index, size, 0.0, log_space.ZERO, dtype=tf.float32)

  # A step that is certain to be blank changes no prefix's probability.
  certain_blank = tf.cast(only(blank, classes), log_probs.dtype)
  log_probs = tf.where(is_step, log_probs, certain_blank)

  shape = [batch, width]
  only_empty_prefix = _Beams(
    in_blank=tf.broadcast_to(tf.cast(only(0, width), log_probs.dtype), shape),
    in_label=tf.fill(shape, tf.constant(log_space.ZERO, log_probs.dtype)),
    last_label=tf.fill(shape, blank),
    length=tf.zeros(shape, tf.int32),
    key=tf.zeros(shape, tf.int64),
    parent_key=tf.zeros(shape, tf.int64),
    labels=tf.fill([*shape, steps], blank),
  )
  final = loops.fold(
    lambda beams, step: _advance(_Beams(*beams), step, blank),
    tuple(only_empty_prefix),
    [log_probs],
  )
  best = _Beams(*(part[:, :top_paths] for part in final))
  scores = log_space.add(best.in_blank, best.in_label)
  return (
    tf.cast(log_space.with_infinity(scores), data.dtype),
    tf.where(log_space.is_zero(scores), 0, best.length),
    best.labels,
  )
