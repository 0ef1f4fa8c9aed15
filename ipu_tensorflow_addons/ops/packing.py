"""Takes the padding out of a batch of sequences, and puts it back.

Dense layers work on rows, `[N, F]`, one for each token. Attention works on
groups, `[sequences, tokens, F]`, each with a mask.
"""

from __future__ import annotations

from typing import Sequence, Union

import tensorflow as tf

from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.portable import compilation, tensors
from ipu_tensorflow_addons.compat import KERAS_3

# More groups hold less padding, but each adds to the graph.
_MOST_GROUPS = 8
_LEAST_GROUP_SIZE = 4


class _Whole:
  """Padding keeps its rows, and the batch is one group."""

  def __init__(self, mask: tf.Tensor) -> None:
    self.masks = [mask]

  def _blanked(self, sequences: tf.Tensor) -> tf.Tensor:
    return tensors.zero_where_masked(sequences, self.masks[0])

  def pack(self, sequences: tf.Tensor) -> tf.Tensor:
    return tf.reshape(self._blanked(sequences), [-1, int(sequences.shape[-1])])

  def unpack(self, rows: tf.Tensor) -> tf.Tensor:
    shape = [*tensors.shape_of(self.masks[0]), int(rows.shape[-1])]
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
    return _spread(rows, self._places, self._mask, rows.shape[1])

  def group(self, rows: tf.Tensor) -> list[tf.Tensor]:
    counts = [tf.shape(places)[0] for places in self._group_places]
    return [
      _spread(part, places, mask, rows.shape[1])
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


def _spread(
  rows: tf.Tensor, places: tf.Tensor, mask: tf.Tensor, features: int
) -> tf.Tensor:
  shape = [*tensors.shape_of(mask), int(features)]
  sequences = tf.scatter_nd(places, rows, shape)
  # TFLite lacks `ensure_shape`, and so does forward mode in TensorFlow 2.6.
  sequences.set_shape(tensors.known(shape))
  return sequences


def _needs_fixed_sizes() -> bool:
  """Whether no size in this graph may depend on the data."""
  return (
    tf.__internal__.get_enclosing_xla_context() is not None
    or device.tracing_for_ipu()
    or _is_vectorized()
    # An export may go on to an old TFLite, which an empty group crashes.
    or (not KERAS_3 and compilation.is_for_export())
  )


def _is_vectorized() -> bool:
  """Whether `tf.vectorized_map` will stack each tensor over many examples."""
  # The name scope in which it traces its function is the only sign of it.
  graph = tf.compat.v1.get_default_graph()
  while graph is not None:
    if "loop_body" in graph.get_name_scope():
      return True
    graph = getattr(graph, "outer_graph", None)
  return False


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
  if all(mask is None for mask in masks) or _needs_fixed_sizes():
    return list(map(_Whole, full))
  groups, size = _MOST_GROUPS, batches[0].shape.as_list()[0]
  if size is not None:
    groups = min(groups, max(1, size // _LEAST_GROUP_SIZE))
  order = tf.argsort(sum(map(_lengths, full)))
  return [_Packed(mask, order, groups) for mask in full]
