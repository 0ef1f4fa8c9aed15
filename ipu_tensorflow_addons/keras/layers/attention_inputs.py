"""The forms that `EffectiveTransformer`'s inputs may take."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import layer
from ipu_tensorflow_addons.ops import attention, checks, packing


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
  rows = from_.as_list()[0] if from_.rank else None
  if q_mask and not q_mask[0].is_compatible_with((rows, heads)):
    raise ValueError(f"q_mask must have shape {rows, heads}, not {q_mask[0]}.")
  _check_sequences(from_, to)
  if not from_lengths.is_compatible_with(to_lengths) or not all(
    lengths.is_compatible_with([rows, 1]) or lengths.is_compatible_with([rows])
    for lengths in (from_lengths, to_lengths)
  ):
    raise ValueError(
      "from_lengths and to_lengths must have lengths equal to the number of "
      f"sequences provided, {rows}, and one shape, but they are "
      f"{from_lengths} and {to_lengths}."
    )


def _check_sequences(from_: tf.TensorShape, to: tf.TensorShape) -> None:
  sequences = f"from_sequences is {from_} and to_sequences is {to}"
  if from_.rank != to.rank:
    raise ValueError(f"The sequences must be equal rank, but {sequences}.")
  if from_.rank not in (2, 3) or None in (
    from_.as_list()[-1],
    *to.as_list()[2:],
  ):
    raise ValueError(
      "The sequences must be [rows, tokens], with a known width for "
      "from_sequences, or [rows, tokens, features], with a known number of "
      f"features, but {sequences}."
    )
  if checks.sizes_differ(from_.as_list()[0], to.as_list()[0]):
    raise ValueError(
      "from_sequences and to_sequences must contain an equal number of "
      f"sequences, but {sequences}."
    )


def check_dtypes(inputs: Sequence[tf.Tensor]) -> None:
  dtypes = {tensor.dtype for tensor in inputs[:4:2]}
  if len(dtypes) > 1 and not all(dtype.is_floating for dtype in dtypes):
    raise ValueError(
      "from_sequences and to_sequences must be equal types, but they are "
      f"{inputs[0].dtype.name} and {inputs[2].dtype.name}."
    )


def present(inputs: Any) -> Any:
  """Returns the inputs with no `q_mask` of None, and each as one tensor."""
  if not isinstance(inputs, (list, tuple)):
    return inputs
  inputs = inputs[:4] if len(inputs) == 5 and inputs[4] is None else inputs
  # Keras would take each number in a list of lengths for an input.
  return [tf.stack(x) if isinstance(x, (list, tuple)) else x for x in inputs]


def tokens(rows: tf.Tensor, lengths: tf.Tensor, dtype: str) -> tf.Tensor:
  """Returns token rows as `[N, T, 1]`, with zeros in place of the padding."""
  # Zeroing only the projections would let NaN into the kernels' gradients.
  is_real = attention.within_lengths(rows, lengths)
  return tf.where(is_real, tf.cast(rows, dtype), tf.zeros([], dtype))[..., None]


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
  within = attention.within_lengths(states, lengths)
  return within if mask is None else within & mask


def layouts(
  inputs: Sequence[tf.Tensor], masks: Sequence[Any]
) -> list[packing.Layout]:
  """Returns one for the queries' hidden states, and one for any others."""
  batches, lengths = inputs[:4:2], [*inputs[1::2], None]
  real = map(_real_tokens, batches, lengths, [*masks[::2], None])
  return packing.layouts(batches, list(real))
