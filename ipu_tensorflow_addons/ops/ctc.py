"""CTC over T steps of B sequences, with C classes and up to L labels."""

from __future__ import annotations

import math

import tensorflow as tf

from ipu_tensorflow_addons.backends.native import ctc as native
from ipu_tensorflow_addons.backends.poplar import ctc as poplar
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.portable import (
  ctc_search,
  tensors,
)
from ipu_tensorflow_addons.ops import checks, indices


def mean_loss(
  labels: tf.Tensor,
  data: tf.Tensor,
  label_length: tf.Tensor,
  data_length: tf.Tensor,
  blank_index: int,
  from_logits: bool,
) -> tf.Tensor:
  """Returns `[1]`, the mean of `-log P(labels | data)`, or 0 of no samples.

  A sample whose labels or lengths are out of range raises an error eagerly. In
  a graph, which may be compiled, its loss is NaN.

  Args:
    labels: `[B, L]`.
    data: `[T, B, C]`, logits or log-probabilities.
    label_length: `[B]`.
    data_length: `[B]`.
    blank_index: The class that stands for no label. It may count from the end.
    from_logits: Whether the data are logits.
  """
  data, data_length, blank = _checked_data(data, data_length, blank_index)
  labels = indices.to_int32(labels)
  if labels.shape.rank != 2 or checks.sizes_differ(
    labels.shape.as_list()[0], data.shape.as_list()[1]
  ):
    raise checks.invalid_argument(
      "`labels` must be [B, L], with B the batch size in the data, but they "
      f"are {labels.shape} and the time-major `data` is {data.shape}."
    )
  label_length = _checked_lengths("label_length", label_length, data)
  steps, batch, classes = tensors.shape_of(data)
  width = tensors.shape_of(labels)[1]

  is_class = (labels >= 0) & (labels < classes) & tf.not_equal(labels, blank)
  is_padding = ~tf.sequence_mask(label_length, width)
  is_valid = _require(
    tf.reduce_all(is_class | is_padding, axis=1),
    f"`labels` must be classes below {classes} other than the blank, {blank}",
    labels,
  )
  is_valid &= _require_range("label_length", label_length, width)
  is_valid &= _require_range("data_length", data_length, steps)

  labels = tf.where(is_class, labels, blank)
  kernel = native.ctc_loss
  if _is_for_poplar(data):
    kernel = poplar.ctc_loss
    data, data_length = _without_padding(data, data_length)
    label_length = tf.clip_by_value(label_length, 0, width)
  losses = kernel(labels, data, label_length, data_length, blank, from_logits)
  losses = _nan_unless(is_valid, tensors.widen(losses))
  count = tf.cast(tf.maximum(batch, 1), losses.dtype)
  return tf.cast(tf.reduce_sum(losses, keepdims=True) / count, data.dtype)


def beam_search(
  data: tf.Tensor,
  data_length: tf.Tensor,
  beam_width: int,
  top_paths: int,
  blank_index: int,
  from_logits: bool,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
  """Returns the P = `top_paths` maximum probable labellings of each sequence.

  `beam_width` is how many prefixes the search keeps. The other arguments are
  those of `mean_loss`.

  Returns:
    Their log-probabilities `[B, P]`, lengths `[B, P]` and labels `[B, P, T]`.
  """
  checks.positive_integer("beam_width", beam_width)
  if checks.positive_integer("top_paths", top_paths) > beam_width:
    raise ValueError(
      f"`top_paths` must not exceed beam_width={beam_width}, "
      f"but is {top_paths}."
    )
  data, data_length, blank = _checked_data(data, data_length, blank_index)
  steps = tensors.shape_of(data)[0]
  is_valid = _require_range("data_length", data_length, steps)
  kernel = ctc_search.beam_search
  if _is_for_poplar(data):
    kernel = poplar.beam_search
    data, data_length = _without_padding(data, data_length)
  scores, lengths, labels = kernel(
    data, data_length, beam_width, top_paths, blank, from_logits
  )
  return (
    _nan_unless(is_valid[:, None], scores),
    lengths,
    tf.where(tf.sequence_mask(lengths, steps), labels, blank),
  )


def _is_for_poplar(data: tf.Tensor) -> bool:
  return device.accepts(data) and data.shape.num_elements() > 0


def _without_padding(
  data: tf.Tensor, lengths: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
  """Returns the data with zeros for padding, and lengths that are in range.

  Poplar does not say what it makes of NaN in padding, or of other lengths.
  """
  steps = tensors.shape_of(data)[0]
  is_step = tf.transpose(tf.sequence_mask(lengths, steps))
  return (
    tensors.zero_where_masked(data, is_step),
    tf.clip_by_value(lengths, 0, steps),
  )


def _nan_unless(is_valid: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
  return tf.where(is_valid, values, tf.constant(math.nan, values.dtype))


def _checked_data(
  data: tf.Tensor, data_length: tf.Tensor, blank_index: int
) -> tuple[tf.Tensor, tf.Tensor, int]:
  """Returns the data, its lengths as int32, and the blank counted from 0."""
  data = tf.convert_to_tensor(data)
  if data.shape.rank != 3 or data.shape.as_list()[2] is None:
    raise checks.invalid_argument(
      f"`data` must be [T, B, C] with a known C, but it is {data.shape}."
    )
  classes = data.shape.as_list()[2]
  if not -classes <= blank_index < classes:
    raise ValueError(
      f"`blank_index` must be one of the {classes} classes, "
      f"but is {blank_index}."
    )
  return (
    data,
    _checked_lengths("data_length", data_length, data),
    blank_index % classes,
  )


def _checked_lengths(
  name: str, lengths: tf.Tensor, data: tf.Tensor
) -> tf.Tensor:
  """Returns lengths as int32, if there is one for each sequence of the data."""
  lengths = indices.to_int32(lengths)
  if not lengths.shape.is_compatible_with(data.shape[1:2]):
    raise checks.invalid_argument(
      f"The `{name}` lengths tensor needs to be of shape {data.shape[1:2]}, "
      f"the batch size in the data (axis 1), but it is {lengths.shape}."
    )
  return lengths


def _require_range(
  name: str, lengths: tf.Tensor, maximum: tensors.Size
) -> tf.Tensor:
  in_range = (lengths >= 0) & (lengths <= maximum)
  return _require(in_range, f"`{name}` must be from 0 to {maximum}", lengths)


def _require(holds: tf.Tensor, rule: str, values: tf.Tensor) -> tf.Tensor:
  """Returns `holds`, `[B]`, and raises if it is false in eager code.

  Compiled code cannot raise, so there the caller marks the sample's result.
  """
  if tf.executing_eagerly() and not tf.reduce_all(holds):
    sample = int(holds.numpy().argmin())
    raise checks.invalid_argument(
      f"{rule}, but sample {sample} has {values[sample].numpy()}."
    )
  return holds
