"""The forms that `EffectiveTransformer`'s inputs may take."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import layer
from ipu_tensorflow_addons.ops import checks, packing


def shapes_of(input_shape: Any) -> list[tf.TensorShape]:
  several = layer.is_shape_list(input_shape)
  return list(map(tf.TensorShape, input_shape if several else [input_shape]))


def are_hidden_states(shapes: Sequence[tf.TensorShape]) -> bool:
  return bool(shapes) and shapes[0].rank == 3


def check(shapes: Sequence[tf.TensorShape], heads: int) -> None:
  if are_hidden_states(shapes) and len(shapes) in (1, 2):
    states, lengths = [*shapes, tf.TensorShape(None)][:2]
    shapes = [states, lengths] * 2
  if len(shapes) not in (4, 5):
    raise ValueError(
      "EffectiveTransformer takes hidden states of rank 3, perhaps in a list "
      "with their lengths, or a list of four or five inputs (from_sequences, "
      "from_lengths, to_sequences, to_lengths and q_mask), but got "
      f"{len(shapes)}: {', '.join(map(str, shapes))}."
    )
  from_, from_lengths, to, to_lengths, *q_mask = shapes
  _check_sequences(from_, to)
  rows = from_[0]
  if not from_lengths.is_compatible_with(to_lengths) or not all(
    lengths.is_compatible_with([rows, 1]) or lengths.is_compatible_with([rows])
    for lengths in (from_lengths, to_lengths)
  ):
    raise ValueError(
      "from_lengths and to_lengths must have lengths equal to the number of "
      f"sequences provided, {rows}, and one shape, but they are "
      f"{from_lengths} and {to_lengths}."
    )
  if q_mask and not q_mask[0].is_compatible_with((rows, heads)):
    raise ValueError(f"q_mask must have shape {rows, heads}, not {q_mask[0]}.")


def _check_sequences(from_: tf.TensorShape, to: tf.TensorShape) -> None:
  sequences = f"from_sequences is {from_} and to_sequences is {to}"
  if from_.rank != to.rank:
    raise ValueError(f"The sequences must be equal rank, but {sequences}.")
  if from_.rank not in (2, 3) or None in (from_[-1], *to[2:]):
    raise ValueError(
      "The sequences must be [rows, tokens], with a known width for "
      "from_sequences, or [rows, tokens, features], with a known number of "
      f"features, but {sequences}."
    )
  if checks.sizes_differ(from_[0], to[0]):
    raise ValueError(
      "from_sequences and to_sequences must contain an equal number of "
      f"sequences, but {sequences}."
    )


def _real_tokens(
  states: tf.Tensor, lengths: tf.Tensor | None, mask: Any
) -> tf.Tensor | None:
  """Returns the tokens that both the lengths and the Keras mask allow."""
  mask = layer.mask_of(states, mask)
  if mask is not None:
    mask = tf.cast(mask, tf.bool)
    if not mask.shape.is_compatible_with(states.shape[:2]):
      raise ValueError(
        f"The mask must be [rows, tokens], which is {states.shape[:2]}, but it "
        f"is {mask.shape}."
      )
  if lengths is None:
    return mask
  lengths = tf.reshape(tf.cast(lengths, tf.int32), [-1])
  within = tf.sequence_mask(lengths, tf.shape(states)[1])
  return within if mask is None else within & mask


def layouts(
  inputs: Sequence[tf.Tensor], masks: Sequence[Any]
) -> list[packing.Layout]:
  """Returns one for the queries' hidden states, and one for any others."""
  batches, lengths = inputs[:4:2], [*inputs[1::2], None]
  real = map(_real_tokens, batches, lengths, [*masks[::2], None])
  return packing.layouts(batches, list(real))
