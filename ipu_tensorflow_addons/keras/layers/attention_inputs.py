"""Reads and checks the forms that `EffectiveTransformer`'s inputs may take.

They are hidden states alone, `[states, lengths]`, or `[from_sequences,
from_lengths, to_sequences, to_lengths]`, perhaps with a fifth entry, `q_mask`.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import layer
from ipu_tensorflow_addons.ops import attention, checks


class Inputs(NamedTuple):
  """The inputs of a call. `to` is None if `from_` attends to itself."""

  from_: attention.Sequences
  to: attention.Sequences | None
  q_mask: tf.Tensor | None


def as_tensors(inputs: Nest) -> Nest:
  """Returns the inputs with no `q_mask` of None, and each as one tensor."""
  if not isinstance(inputs, (list, tuple)):
    return inputs
  if len(inputs) == 5 and inputs[4] is None:
    inputs = inputs[:4]
  # Keras would take each number in a list of lengths for an input.
  return [tf.stack(x) if isinstance(x, (list, tuple)) else x for x in inputs]


def parse(inputs: Sequence[tf.Tensor], mask: Nest, dtype: str) -> Inputs:
  """Names inputs whose shapes have been checked.

  Args:
    inputs: A flat list, in any of the forms.
    mask: Keras's: the mask of the first input, or a list of one for each.
    dtype: What the sequences are cast to.
  """
  masks = tf.nest.flatten(mask)

  def sequences_at(index: int) -> attention.Sequences:
    values = inputs[index]
    return attention.Sequences(
      values=tf.cast(values, dtype),
      lengths=_get(inputs, index + 1),
      mask=layer.mask_of(values, _get(masks, index)),
    )

  if len(inputs) <= 2:
    return Inputs(from_=sequences_at(0), to=None, q_mask=None)
  _check_dtypes(inputs[0].dtype, inputs[2].dtype)
  return Inputs(sequences_at(0), sequences_at(2), q_mask=_get(inputs, 4))


def _get(tensors: Sequence[tf.Tensor], index: int) -> tf.Tensor | None:
  return tensors[index] if index < len(tensors) else None


def _check_dtypes(from_: tf.DType, to: tf.DType) -> None:
  if from_ != to and not (from_.is_floating and to.is_floating):
    raise ValueError(
      "from_sequences and to_sequences must be equal types, but they are "
      f"{from_.name} and {to.name}."
    )


def shapes_of(input_shape: Nest) -> list[tf.TensorShape]:
  """Returns the shape of each input, given what Keras passes to `build`."""
  shapes = input_shape if layer.is_shape_list(input_shape) else [input_shape]
  return [tf.TensorShape(shape) for shape in shapes]


def are_hidden_states(shapes: Sequence[tf.TensorShape]) -> bool:
  """Returns whether these are the shapes of hidden states, not token rows."""
  return bool(shapes) and shapes[0].rank == 3


def check_shapes(shapes: Sequence[tf.TensorShape], heads: int) -> None:
  """Raises ValueError unless the inputs have one of the forms, and fit."""
  if are_hidden_states(shapes) and len(shapes) in (1, 2):
    lengths = shapes[1] if len(shapes) == 2 else tf.TensorShape(None)
    shapes = [shapes[0], lengths, shapes[0], lengths]
  if len(shapes) not in (4, 5):
    raise ValueError(
      "EffectiveTransformer takes hidden states of rank 3, perhaps in a list "
      "with their lengths, or a list of four or five inputs (from_sequences, "
      "from_lengths, to_sequences, to_lengths and q_mask), but got "
      f"{len(shapes)}: {', '.join(map(str, shapes))}."
    )
  from_, from_lengths, to, to_lengths = shapes[:4]
  rows = from_.as_list()[0] if from_.rank else None
  if len(shapes) == 5 and not shapes[4].is_compatible_with((rows, heads)):
    raise ValueError(f"q_mask must have shape {rows, heads}, not {shapes[4]}.")
  _check_sequences(from_, to)
  _check_lengths(from_lengths, to_lengths, rows)


def _check_sequences(from_: tf.TensorShape, to: tf.TensorShape) -> None:
  found = f"from_sequences is {from_} and to_sequences is {to}"
  if from_.rank != to.rank:
    raise ValueError(f"The sequences must be equal rank, but {found}.")
  if (
    from_.rank not in (2, 3)
    or from_.as_list()[-1] is None
    or (to.rank == 3 and to.as_list()[-1] is None)
  ):
    raise ValueError(
      "The sequences must be [rows, tokens], with a known width for "
      "from_sequences, or [rows, tokens, features], with a known number of "
      f"features, but {found}."
    )
  if checks.sizes_differ(from_.as_list()[0], to.as_list()[0]):
    raise ValueError(
      "from_sequences and to_sequences must contain an equal number of "
      f"sequences, but {found}."
    )


def _check_lengths(
  from_: tf.TensorShape, to: tf.TensorShape, rows: int | None
) -> None:
  have_one_for_each_row = all(
    shape.is_compatible_with([rows, 1]) or shape.is_compatible_with([rows])
    for shape in (from_, to)
  )
  if not (have_one_for_each_row and from_.is_compatible_with(to)):
    raise ValueError(
      "from_lengths and to_lengths must have lengths equal to the number of "
      f"sequences provided, {rows}, and one shape, but they are "
      f"{from_} and {to}."
    )
