"""`ipu.nn_ops`: activations, and the CTC loss and decoder."""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, TensorLike
from ipu_tensorflow_addons.backends.portable import (
  ctc_loss,
  ctc_search,
  recurrent,
)
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards


def gelu(
  x: TensorLike, approximate: bool = True, name: str | None = None
) -> tf.Tensor:
  """Returns GELU. Unlike `tf.nn.gelu`, it takes the tanh form by default."""
  return tf.nn.gelu(_guards.check_input(x, "gelu"), approximate, name)


def swish(x: TensorLike, name: str | None = None) -> tf.Tensor:
  """Returns `x * sigmoid(x)`."""
  x = _guards.check_input(x, "swish")
  return x * tf.sigmoid(x)


def hard_sigmoid(x: TensorLike, name: str | None = None) -> tf.Tensor:
  """Returns `0.2 * x + 0.5`, clipped to [0, 1]."""
  x = _guards.check_input(x, "hard_sigmoid")
  return recurrent.ACTIVATIONS["hard_sigmoid"](x)


def softmax(
  x: TensorLike, stable: bool = False, name: str | None = None
) -> tf.Tensor:
  """Returns the softmax over the last axis, always in the stable way."""
  return tf.nn.softmax(_guards.check_input(x, "softmax"), name=name)


def ctc_loss_v2(
  labels: TensorLike,
  logits: TensorLike,
  label_length: TensorLike,
  logit_length: TensorLike,
  blank_index: int,
  out_dtype: DTypeLike | None = None,
  name: str | None = None,
) -> tf.Tensor:
  """Returns the `[B]` CTC losses of B sequences of T steps and C classes.

  Args:
    labels: `[B, L]`, padded to the longest.
    logits: `[T, B, C]`, time-major.
    label_length: `[B]`.
    logit_length: `[B]`.
    blank_index: The class that stands for no label.
    out_dtype: The losses' dtype, which is that of `logits` by default.
    name: It has no effect.
  """
  return _ctc_loss(
    labels,
    logits,
    label_length,
    logit_length,
    blank_index,
    out_dtype,
    from_logits=True,
  )


def ctc_loss_with_log_probs(
  labels: TensorLike,
  data: TensorLike,
  label_length: TensorLike,
  data_length: TensorLike,
  blank_index: int,
  out_dtype: DTypeLike | None = None,
  name: str | None = None,
) -> tf.Tensor:
  """Returns what `ctc_loss_v2` does, given log probabilities."""
  return _ctc_loss(
    labels,
    data,
    label_length,
    data_length,
    blank_index,
    out_dtype,
    from_logits=False,
  )


def ctc_beam_search_decoder(
  logits: TensorLike,
  logits_lengths: TensorLike,
  beam_width: int = 100,
  top_paths: int = 1,
  blank_index: int = -1,
  name: str | None = None,
) -> Sequence[tf.Tensor]:
  """Finds the `top_paths` likeliest labellings of `[T, B, C]` logits.

  Returns:
    Their log probabilities and their lengths, both `[B, top_paths]`, and their
    labels, `[B, top_paths, T]`.
  """
  return _beam_search(
    logits, logits_lengths, beam_width, top_paths, blank_index, from_logits=True
  )


def ctc_beam_search_decoder_with_log_probs(
  log_probs: TensorLike,
  input_lengths: TensorLike,
  beam_width: int = 100,
  top_paths: int = 1,
  blank_index: int = -1,
  name: str | None = None,
) -> Sequence[tf.Tensor]:
  """Returns what `ctc_beam_search_decoder` does, given log probabilities."""
  return _beam_search(
    log_probs,
    input_lengths,
    beam_width,
    top_paths,
    blank_index,
    from_logits=False,
  )


def _check_lengths(lengths: TensorLike, data: tf.Tensor) -> tf.Tensor:
  """Returns `lengths` as a tensor, if it has one for each sequence."""
  batch_shape = data.shape[1:2]
  return _guards.check_operand(
    "The lengths tensor", lengths, tf.int32, batch_shape
  )


def _cast_forward_only(data: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
  """Casts the data, but not its gradient, which Poplar leaves in `dtype`."""
  return tf.custom_gradient(lambda x: (tf.cast(x, dtype), tf.identity))(data)


def _ctc_loss(
  labels: TensorLike,
  data: TensorLike,
  label_length: TensorLike,
  data_length: TensorLike,
  blank_index: int,
  out_dtype: DTypeLike | None,
  from_logits: bool,
) -> tf.Tensor:
  data = _guards.check_input(data, "The CTC loss")
  labels = tf.convert_to_tensor(labels, tf.int32)
  dtype = tf.as_dtype(out_dtype or data.dtype)
  if dtype.size < data.dtype.size:
    name = "logits" if from_logits else "data"
    raise ValueError(
      f"out_dtype cannot be float16 when dtype of {name} is float32."
    )
  if not labels.shape[:1].is_compatible_with(data.shape[1:2]):
    raise _guards.invalid_argument(
      f"The batch size in the data, {data.shape}, is not that in the labels, "
      f"{labels.shape}."
    )
  label_length = _check_lengths(label_length, data)
  data_length = _check_lengths(data_length, data)
  if dtype != data.dtype:
    data = _cast_forward_only(data, dtype)
  loss = ctc_loss.ctc_loss(
    labels, data, label_length, data_length, blank_index, from_logits
  )
  return tf.cast(loss, dtype)


def _beam_search(
  data: TensorLike,
  lengths: TensorLike,
  beam_width: int,
  top_paths: int,
  blank_index: int,
  from_logits: bool,
) -> Sequence[tf.Tensor]:
  data = _guards.check_input(data, "The CTC beam search")
  if top_paths > beam_width:
    raise _guards.invalid_argument(
      f"top_paths={top_paths} must not exceed beam_width={beam_width}."
    )
  lengths = _check_lengths(lengths, data)
  blank_index %= data.shape[2]
  return ctc_search.beam_search(
    data, lengths, beam_width, top_paths, blank_index, from_logits
  )
