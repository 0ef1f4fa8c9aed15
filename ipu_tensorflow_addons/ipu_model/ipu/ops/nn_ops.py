"""`ipu.nn_ops`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import (
  ctc_loss,
  ctc_search,
  recurrent,
)
from ipu_tensorflow_addons.ipu_model.ipu.ops import guards


def gelu(
  x: Any, approximate: bool = True, name: str | None = None
) -> tf.Tensor:
  return tf.nn.gelu(guards.data(x, "gelu"), approximate, name)


def swish(x: Any, name: str | None = None) -> tf.Tensor:
  x = guards.data(x, "swish")
  return x * tf.sigmoid(x)


def hard_sigmoid(x: Any, name: str | None = None) -> tf.Tensor:
  return recurrent.ACTIVATIONS["hard_sigmoid"](guards.data(x, "hard_sigmoid"))


def softmax(x: Any, stable: bool = False, name: str | None = None) -> tf.Tensor:
  return tf.nn.softmax(guards.data(x, "softmax"), name=name)


def _lengths(lengths: Any, data: tf.Tensor) -> tf.Tensor:
  lengths = tf.convert_to_tensor(lengths, tf.int32)
  return guards.shape("The lengths tensor", lengths, data.shape[1:2])


def _cast_one_way(data: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
  """Casts the data, but not its gradient, which Poplar leaves in `dtype`."""
  return tf.custom_gradient(lambda x: (tf.cast(x, dtype), tf.identity))(data)


def _loss(
  from_logits: bool,
  labels: Any,
  data: Any,
  lengths: tuple[Any, Any],
  blank_index: int,
  out_dtype: Any,
) -> tf.Tensor:
  data, labels = (
    guards.data(data, "The CTC loss"),
    tf.convert_to_tensor(labels, tf.int32),
  )
  out_dtype = tf.as_dtype(out_dtype or data.dtype)
  if out_dtype.size < data.dtype.size:
    name = "logits" if from_logits else "data"
    raise ValueError(
      f"out_dtype cannot be float16 when dtype of {name} is float32."
    )
  if not labels.shape[:1].is_compatible_with(data.shape[1:2]):
    raise guards.invalid(
      f"The batch size in the data, {data.shape}, is not that in the labels, "
      f"{labels.shape}."
    )
  label_length, data_length = (_lengths(n, data) for n in lengths)
  if out_dtype != data.dtype:
    data = _cast_one_way(data, out_dtype)
  loss = ctc_loss.ctc_loss(
    labels, data, label_length, data_length, blank_index, from_logits
  )
  return tf.cast(loss, out_dtype)


def ctc_loss_v2(
  labels: Any,
  logits: Any,
  label_length: Any,
  logit_length: Any,
  blank_index: int,
  out_dtype: Any = None,
  name: str | None = None,
) -> tf.Tensor:
  return _loss(
    True, labels, logits, (label_length, logit_length), blank_index, out_dtype
  )


def ctc_loss_with_log_probs(
  labels: Any,
  data: Any,
  label_length: Any,
  data_length: Any,
  blank_index: int,
  out_dtype: Any = None,
  name: str | None = None,
) -> tf.Tensor:
  return _loss(
    False, labels, data, (label_length, data_length), blank_index, out_dtype
  )


def _search(
  from_logits: bool, data: Any, lengths: Any, width: int, paths: int, blank: int
) -> Any:
  data = guards.data(data, "The CTC beam search")
  if paths > width:
    raise guards.invalid(
      f"top_paths={paths} must not exceed beam_width={width}."
    )
  return ctc_search.beam_search(
    data,
    _lengths(lengths, data),
    width,
    paths,
    blank % data.shape[2],
    from_logits,
  )


def ctc_beam_search_decoder(
  logits: Any,
  logits_lengths: Any,
  beam_width: int = 100,
  top_paths: int = 1,
  blank_index: int = -1,
  name: str | None = None,
) -> Any:
  return _search(
    True, logits, logits_lengths, beam_width, top_paths, blank_index
  )


def ctc_beam_search_decoder_with_log_probs(
  log_probs: Any,
  input_lengths: Any,
  beam_width: int = 100,
  top_paths: int = 1,
  blank_index: int = -1,
  name: str | None = None,
) -> Any:
  return _search(
    False, log_probs, input_lengths, beam_width, top_paths, blank_index
  )
