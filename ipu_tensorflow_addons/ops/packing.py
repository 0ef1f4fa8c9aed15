"""Takes the padding out of a batch of sequences, and puts it back.

Dense layers work on rows, `[N, F]`, one for each token. Attention works on
groups, `[sequences, tokens, F]`, each with a mask.
"""

from __future__ import annotations

from typing import Sequence, Union

import tensorflow as tf

from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.portable import tensors

# More groups hold less padding, but each adds to the graph.
_MOST_GROUPS = 8
_LEAST_GROUP_SIZE = 4


class _Whole:
  """Padding keeps its rows, and the batch is one group."""

  def __init__(self, mask: tf.Tensor) -> None:
    self.masks = [mask]

  def _blanked(self, sequences: tf.Tensor) -> tf.Tensor:
    zero = tf.zeros([], sequences.dtype)
    return tf.where(self.masks[0][..., None], sequences, zero)

  def pack(self, sequences: tf.Tensor) -> tf.Tensor:
    return tf.reshape(self._blanked(sequences), [-1, sequences.shape[-1]])

  def unpack(self, rows: tf.Tensor) -> tf.Tensor:
    shape = [*tensors.shape_of(self.masks[0]), rows.shape[-1]]
    return self._blanked(tf.reshape(rows, shape))

  def group(self, rows: tf.Tensor) -> list[tf.Tensor]:
    return [self.unpack(rows)]

  def ungroup(self, groups: Sequence[tf.Tensor]) -> tf.Tensor:
    return self.pack(groups[0])


class _Packed:
  """Padding has no rows, and a group is as wide as its longest sequence."""

  def __init__(self, mask: tf.Tensor, order: tf.Tensor, groups: int) -> None:
    self._mask = mask
    sequence, token = tf.unstack(_places(tf.gather(mask, order)), axis=1)
    self._places = tf.stack([tf.gather(order, sequence), token], axis=1)
    bounds = tf.range(groups + 1) * tf.size(order) // groups
    lengths = tf.split(
      tf.gather(_lengths(mask), order), bounds[1:] - bounds[:-1], num=groups
    )
    self.masks = [
      tf.sequence_mask(part, tf.maximum(tf.reduce_max(part), 1))
      for part in lengths
    ]
    self._group_places = list(map(_places, self.masks))

  def pack(self, sequences: tf.Tensor) -> tf.Tensor:
    return tf.gather_nd(sequences, self._places)

  def unpack(self, rows: tf.Tensor) -> tf.Tensor:
    return _spread(rows, self._places, self._mask)

  def group(self, rows: tf.Tensor) -> list[tf.Tensor]:
    counts = [tf.shape(places)[0] for places in self._group_places]
    return [
      _spread(tf.ensure_shape(part, [None, rows.shape[1]]), places, mask)
      for part, places, mask in zip(
        tf.split(rows, tf.stack(counts)), self._group_places, self.masks
      )
    ]

  def ungroup(self, groups: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat(list(map(tf.gather_nd, groups, self._group_places)), 0)


Layout = Union[_Whole, _Packed]


def _lengths(mask: tf.Tensor) -> tf.Tensor:
  return tf.reduce_sum(tf.cast(mask, tf.int32), axis=1)


def _places(mask: tf.Tensor) -> tf.Tensor:
  return tf.cast(tf.where(mask), tf.int32)


def _spread(rows: tf.Tensor, places: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
  shape = [*tensors.shape_of(mask), rows.shape[1]]
  return tf.ensure_shape(
    tf.scatter_nd(places, rows, shape), tensors.known(shape)
  )


def layouts(
  batches: Sequence[tf.Tensor], masks: Sequence[tf.Tensor | None]
) -> list[Layout]:
  """Returns a layout for each batch, with the same sequences in each group.

  Args:
    batches: Each `[B, T, F]`, with one B.
    masks: Each `[B, T]`, true for real tokens. None means that all are.
  """
  shapes = [tensors.shape_of(batch)[:2] for batch in batches]
  full = [
    tf.ones(shape, tf.bool) if mask is None else tf.reshape(mask, shape)
    for shape, mask in zip(shapes, masks)
  ]
  # XLA and an IPU must know the number of rows beforehand.
  if (
    all(mask is None for mask in masks)
    or tf.__internal__.get_enclosing_xla_context() is not None
    or device.tracing_for_ipu()
  ):
    return list(map(_Whole, full))
  groups, size = _MOST_GROUPS, batches[0].shape[0]
  if size is not None:
    groups = min(groups, max(1, size // _LEAST_GROUP_SIZE))
  order = tf.argsort(sum(map(_lengths, full)))
  return [_Packed(mask, order, groups) for mask in full]
