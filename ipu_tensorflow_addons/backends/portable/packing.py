"""A `layouts.Layout` that spends no work on padding.

Padding has no rows. The sequences are sorted by length and split into groups,
and each group is only as wide as its longest sequence.
"""

from __future__ import annotations

import contextvars
from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.backends.portable import layouts, tensors
from ipu_tensorflow_addons.compat import KERAS_3, patching, tf_internals
from ipu_tensorflow_addons.compat.saving import context_variables

# More groups hold less padding, but each adds to the graph.
_MAX_GROUPS = 8
_MIN_GROUP_SIZE = 4


_is_in_converter = contextvars.ContextVar("is_in_converter", default=False)


def is_possible() -> bool:
  """Returns whether sizes in the graph being built may depend on the data."""
  # An export may go on to an old TFLite, which an empty group crashes.
  is_old_export = not KERAS_3 and (
    _is_in_converter.get() or tf_internals.save_context.in_save_context()
  )
  return not (graphs.is_under_xla() or graphs.is_vectorized() or is_old_export)


@patching.wraps(
  "tf_internals.lite.TFLiteKerasModelConverterV2.convert",
  "tf_internals.lite.TFLiteKerasModelConverter.__init__",
  when=not KERAS_3 and tf_internals.lite is not None,
)
def note_tflite_conversion(
  convert: patching.Function, *args: Any, **kwargs: Any
) -> Any:
  """A model that an old TFLite traces must hold no empty tensors."""
  with context_variables.setting(_is_in_converter, True):
    return convert(*args, **kwargs)


note_tflite_conversion.apply()


def packed_layouts(
  masks: Sequence[tf.Tensor], batch_size: int | None
) -> list[layouts.Layout]:
  """Returns a layout for each mask `[B, T]`. They group the sequences alike."""
  groups = _MAX_GROUPS
  if batch_size is not None:
    groups = min(groups, max(1, batch_size // _MIN_GROUP_SIZE))
  order = tf.argsort(sum(_lengths(mask) for mask in masks))
  return [_Packed(mask, order, groups) for mask in masks]


class _Packed:
  """The layout of one batch, whose sequences are taken in the given order."""

  def __init__(self, mask: tf.Tensor, order: tf.Tensor, groups: int) -> None:
    self._mask = mask
    rank, token = tf.unstack(_true_indices(tf.gather(mask, order)), axis=1)
    # For each row, its sequence and token in the batch.
    self._batch_indices = tf.stack([tf.gather(order, rank), token], axis=1)

    bounds = tf.range(groups + 1) * tf.size(order) // groups
    lengths_by_group = tf.split(
      tf.gather(_lengths(mask), order), bounds[1:] - bounds[:-1], num=groups
    )
    self.group_masks = [
      tf.sequence_mask(lengths, tf.maximum(tf.reduce_max(lengths), 1))
      for lengths in lengths_by_group
    ]
    # For each row of each group, its sequence and token in that group.
    self._group_indices = [_true_indices(mask) for mask in self.group_masks]

  def to_rows(self, batch: tf.Tensor) -> tf.Tensor:
    return tf.gather_nd(batch, self._batch_indices)

  def to_batch(self, rows: tf.Tensor) -> tf.Tensor:
    return _scatter(rows, self._batch_indices, self._mask, rows.shape[1])

  def to_groups(self, rows: tf.Tensor) -> list[tf.Tensor]:
    counts = [tf.shape(indices)[0] for indices in self._group_indices]
    rows_by_group = tf.split(rows, tf.stack(counts))
    return [
      _scatter(group_rows, indices, mask, rows.shape[1])
      for group_rows, indices, mask in zip(
        rows_by_group, self._group_indices, self.group_masks
      )
    ]

  def from_groups(self, groups: Sequence[tf.Tensor]) -> tf.Tensor:
    rows_by_group = [
      tf.gather_nd(group, indices)
      for group, indices in zip(groups, self._group_indices)
    ]
    return tf.concat(rows_by_group, 0)


def _lengths(mask: tf.Tensor) -> tf.Tensor:
  return tf.reduce_sum(tf.cast(mask, tf.int32), axis=1)


def _true_indices(mask: tf.Tensor) -> tf.Tensor:
  return tf.cast(tf.where(mask), tf.int32)


def _scatter(
  rows: tf.Tensor, indices: tf.Tensor, mask: tf.Tensor, features: int
) -> tf.Tensor:
  """Returns sequences as long as the mask's, with the rows at `indices`."""
  shape = [*tensors.shape_of(mask), int(features)]
  sequences = tf.scatter_nd(indices, rows, shape)
  # TFLite lacks `ensure_shape`, and so does forward mode in TensorFlow 2.6.
  sequences.set_shape([None if tf.is_tensor(size) else size for size in shape])
  return sequences
