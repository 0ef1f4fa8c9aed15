"""LSTM, GRU and AUGRU, over T steps of B sequences, from I features to U."""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Activation, DTypeLike, ShapeLike
from ipu_tensorflow_addons.backends.cells import Cell
from ipu_tensorflow_addons.backends.native import recurrent as native
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import recurrent as poplar
from ipu_tensorflow_addons.backends.portable import recurrent as portable
from ipu_tensorflow_addons.backends.portable import tensors
from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.ops import checks, indices

ACTIVATIONS = tuple(portable.ACTIVATIONS)
LSTM_GATES = 4
GRU_GATES = 3

_DTYPES = (tf.float16, tf.float32, tf.bfloat16, tf.float64)
_PARTIALS_DTYPES = (tf.float16, tf.float32)


def activation_name(identifier: Activation) -> str:
  """Returns the name of a TensorFlow or Keras activation. A name passes."""
  if isinstance(identifier, str):
    return identifier
  if not callable(identifier):
    raise TypeError(
      f"Could not interpret activation function identifier: {identifier!r}. "
      f"Use one of {ACTIVATIONS}."
    )
  module = getattr(identifier, "__module__", None) or ""
  is_known = module.startswith(("keras.", "tensorflow.", "tf_keras."))
  if not is_known or not hasattr(identifier, "__name__"):
    raise TypeError(
      f"Unrecognized function {identifier!r} as an activation. "
      f"Use one of {ACTIVATIONS}."
    )
  name = identifier.__name__.replace("_v2", "")
  # Keras 3 changed this function's slope, but not in its `legacy` modules.
  is_keras3 = KERAS_3 and module.startswith("keras.") and "legacy" not in module
  return f"keras3_{name}" if is_keras3 and name == "hard_sigmoid" else name


def check_settings(
  dtype: DTypeLike,
  partials_dtype: DTypeLike,
  options: object,
  options_bwd: object,
) -> None:
  """Raises ValueError unless a recurrent layer can have these arguments."""
  for name, value, choices in (
    ("dtype", dtype, _DTYPES),
    ("partials_dtype", partials_dtype, _PARTIALS_DTYPES),
  ):
    if tf.as_dtype(value) not in choices:
      names = ", ".join(choice.name for choice in choices)
      raise ValueError(f"Only support {names} for `{name}`, not {value}.")
  for name, value in (("options", options), ("options_bwd", options_bwd)):
    if not isinstance(value or {}, dict):
      raise ValueError(f"`{name}` must be a dictionary, but is {value!r}.")


def input_size(input_shape: ShapeLike) -> int:
  """Returns the number of features, I, if the shape is of rank 3 and has it."""
  shape = tf.TensorShape(input_shape)
  if shape.rank != 3:
    raise ValueError(f"Expecting input_shape with 3 dims, but it is {shape}.")
  features = shape.as_list()[-1]
  if features is None:
    raise ValueError(
      f"The last dimension of the inputs should be defined, "
      f"but they are {shape}."
    )
  return features


def run(
  cell: Cell,
  inputs: tf.Tensor,
  state: Sequence[tf.Tensor] | None = None,
  *,
  mask: tf.Tensor | None = None,
  lengths: tf.Tensor | None = None,
  attention: tf.Tensor | None = None,
  state_dropout: tf.Tensor | None = None,
  zero_masked_outputs: bool = True,
  training: bool = True,
) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
  """Runs an LSTM if the cell has four gates, and a GRU if it has three.

  Args:
    cell: The weights and settings.
    inputs: `[T, B, I]`.
    state: h and c, or h alone, each `[B, U]`. Zeros by default.
    mask: `[T, B]`. A step that is false leaves the state as it was.
    lengths: `[B]`, in place of a mask that is true for the first steps.
    attention: `[T, B]`, AUGRU's scores. It needs `lengths`.
    state_dropout: `[B, U]`, which multiplies h before the recurrent product.
    zero_masked_outputs: If false, a masked step repeats the output before it.
    training: Whether Poplar must keep what the gradient needs.

  Returns:
    The outputs, `[T, B, U]`, and the final state.
  """
  _check_cell(cell, inputs)
  is_lstm = cell.kernel.shape.as_list()[1] == LSTM_GATES * cell.units
  state = _initial_state(state, inputs, cell.units, parts=2 if is_lstm else 1)
  if mask is not None:
    mask = checks.shape("mask", tf.cast(mask, tf.bool), inputs.shape[:2])
  if attention is not None:
    attention = tf.cast(attention, inputs.dtype)
    attention = checks.shape("attention_score", attention, inputs.shape[:2])

  activations = (cell.activation, cell.recurrent_activation)
  trains_hard_sigmoid = training and "hard_sigmoid" in activations
  use_poplar = device.accepts(
    inputs,
    lacks={
      "masks in recurrent layers": mask is not None,
      "recurrent_dropout": state_dropout is not None,
      "correct gradient for hard_sigmoid": trains_hard_sigmoid,
      "hard_sigmoid like Keras 3's": "keras3_hard_sigmoid" in activations,
    },
  )

  if lengths is not None:
    steps = tensors.shape_of(inputs)[0]
    lengths = tf.clip_by_value(indices.to_int32(lengths), 0, steps)
    checks.shape("seq_len", lengths, [inputs.shape.as_list()[1]])
    mask = tf.transpose(tf.sequence_mask(lengths, steps))
  if mask is not None:
    inputs = tensors.zero_where_masked(inputs, mask)
    if attention is not None:
      attention = tensors.zero_where_masked(attention, mask)

  if use_poplar and is_lstm:
    outputs, state = poplar.lstm(cell, inputs, state, lengths, training)
  elif use_poplar:
    outputs, state = poplar.gru(
      cell, inputs, state, lengths, training, attention
    )
  elif is_lstm:
    outputs, state = native.lstm(cell, inputs, state, mask, state_dropout)
  else:
    outputs, state = native.gru(
      cell, inputs, state, mask, state_dropout, attention
    )

  if mask is not None:
    has_output = mask
    if not zero_masked_outputs:
      # Before the first valid step, there is no output to repeat.
      has_output = tf.cumsum(tf.cast(mask, tf.int32)) > 0
    outputs = tensors.zero_where_masked(outputs, has_output)
  return outputs, state


def _check_cell(cell: Cell, inputs: tf.Tensor) -> None:
  """Refuses an unknown activation, or inputs that do not fit the kernel."""
  for name in (cell.activation, cell.recurrent_activation):
    if name not in ACTIVATIONS:
      raise checks.invalid_argument(
        f"Invalid activation type {name!r}. Use one of {ACTIVATIONS}."
      )
  steps, batch, _ = inputs.shape.as_list()
  checks.shape("inputs", inputs, [steps, batch, cell.kernel.shape.as_list()[0]])


def _initial_state(
  given: Sequence[tf.Tensor] | None, inputs: tf.Tensor, units: int, parts: int
) -> list[tf.Tensor]:
  """Returns the state that was given, in the inputs' dtype, or else zeros."""
  if given is None:
    batch = tensors.shape_of(inputs)[1]
    return [tf.zeros([batch, units], inputs.dtype)] * parts
  shape = [inputs.shape.as_list()[1], units]
  return [
    checks.shape("initial_state", tf.cast(part, inputs.dtype), shape)
    for part in given
  ]
