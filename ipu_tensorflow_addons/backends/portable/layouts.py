"""Layouts of a batch of B padded sequences, of T tokens and F features.

Dense layers work on *rows*, `[N, F]`, one for each token. Attention works on
*groups* of sequences, `[sequences, tokens, F]`, each with a mask. A layout
converts between the batch, its rows and its groups. `Padded` is the plain one,
and `speed.packing` has one that leaves the padding out.
"""

from __future__ import annotations

from typing import Protocol, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import tensors


class Layout(Protocol):
  """Where the tokens of one batch are, among its rows and in its groups."""

  # For each group, `[sequences, tokens]`, which is true for real tokens.
  group_masks: list[tf.Tensor]

  def to_rows(self, batch: tf.Tensor) -> tf.Tensor:
    """Returns the rows of a batch `[B, T, F]`."""

  def to_batch(self, rows: tf.Tensor) -> tf.Tensor:
    """Returns the batch that these rows make, with zeros for padding."""

  def to_groups(self, rows: tf.Tensor) -> list[tf.Tensor]:
    """Returns the groups that these rows make, with zeros for padding."""

  def from_groups(self, groups: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns the rows of all the groups."""


class Padded:
  """A `Layout` in which padding keeps its rows, and the batch is one group."""

  def __init__(self, mask: tf.Tensor) -> None:
    self._mask = mask
    self.group_masks = [mask]

  def to_rows(self, batch: tf.Tensor) -> tf.Tensor:
    features = int(batch.shape[-1])
    batch = tensors.zero_where_masked(batch, self._mask)
    return tf.reshape(batch, [-1, features])

  def to_batch(self, rows: tf.Tensor) -> tf.Tensor:
    shape = [*tensors.shape_of(self._mask), int(rows.shape[-1])]
    return tensors.zero_where_masked(tf.reshape(rows, shape), self._mask)

  def to_groups(self, rows: tf.Tensor) -> list[tf.Tensor]:
    return [self.to_batch(rows)]

  def from_groups(self, groups: Sequence[tf.Tensor]) -> tf.Tensor:
    return self.to_rows(groups[0])
