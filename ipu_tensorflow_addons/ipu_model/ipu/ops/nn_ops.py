"""`ipu.nn_ops`: activations, sampled losses, and the CTC loss and decoder."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, Nest, TensorLike
from ipu_tensorflow_addons.backends.native import ctc
from ipu_tensorflow_addons.backends.portable import (
  ctc_search,
  recurrent,
)
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.runtime import errors, markers, tracing

_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")


def gelu(
  x: TensorLike, approximate: bool = True, name: str | None = None
) -> tf.Tensor:
  """Returns GELU. Unlike `tf.nn.gelu`, it takes the tanh form by default."""
  x = _guards.check_input(x, "gelu")
  wide = tf.cast(x, tf.float32)
  # Beyond this the gate is exactly 0 or 1, and the cube of x may overflow.
  near = tf.clip_by_value(wide, -16, 16)
  if approximate:
    gate = tf.tanh(math.sqrt(2 / math.pi) * (near + 0.044715 * near**3))
  else:
    gate = tf.math.erf(near / math.sqrt(2))
  return tf.cast(wide * ((1 + gate) / 2), x.dtype, name)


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


def multi_conv(
  func: Callable[..., Nest] | None = None, options: Any = None
) -> Callable[..., Any]:
  """Decorates a function whose convolutions an IPU would run side by side.

  It changes no value. The result takes tensors, and only by position.
  """
  if func is None:
    return functools.partial(multi_conv, options=options)

  @functools.wraps(func)
  def side_by_side(*args: TensorLike) -> Nest:
    if options is not None and not isinstance(options, dict):
      raise TypeError(
        "Expected the multi_conv `options` to be a `dict`, but got "
        f"{options!r}."
      )
    graph = tf.compat.v1.get_default_graph()
    start = len(graph.get_operations())
    results = func(*args)
    ops = {x for x in graph.get_operations()[start:] if x.type in _CONVOLUTIONS}
    if ops & tracing.needed_by(x.op for op in ops for x in op.inputs):
      error = errors.failed_precondition(
        "The convolutions of a multi_conv must be independent of each other, "
        "but one feeds another. Move that one out."
      )
      return tf.nest.map_structure(lambda y: markers.refused(y, error), results)
    return results

  return side_by_side


def sampled_softmax_loss(
  weights: Nest,
  biases: TensorLike,
  labels: TensorLike,
  inputs: TensorLike,
  num_sampled: int,
  num_classes: int,
  num_true: int = 1,
  sampled_values: Sequence[tf.Tensor] | None = None,
  name: str = "sampled_softmax_loss",
  seed: int | None = None,
) -> tf.Tensor:
  """Returns the loss of `tf.nn`, but never removes accidental hits.

  Its gradients are dense, and of a list of weights it uses only the first.
  """
  loss = functools.partial(
    tf.nn.sampled_softmax_loss,
    remove_accidental_hits=False,
    seed=seed,
    name=name,
  )
  counts = (num_sampled, num_classes, num_true)
  return _sampled(loss, weights, biases, labels, inputs, counts, sampled_values)


def nce_loss(
  weights: Nest,
  biases: TensorLike,
  labels: TensorLike,
  inputs: TensorLike,
  num_sampled: int,
  num_classes: int,
  num_true: int = 1,
  sampled_values: Sequence[tf.Tensor] | None = None,
  name: str = "nce_loss",
) -> tf.Tensor:
  """Returns the loss of `tf.nn`, with the differences of the one above."""
  loss = functools.partial(tf.nn.nce_loss, name=name)
  counts = (num_sampled, num_classes, num_true)
  return _sampled(loss, weights, biases, labels, inputs, counts, sampled_values)


def _sampled(
  loss: Callable[..., tf.Tensor],
  weights: Nest,
  biases: TensorLike,
  labels: TensorLike,
  inputs: TensorLike,
  counts: tuple[int, int, int],
  sampled_values: Sequence[tf.Tensor] | None,
) -> tf.Tensor:
  """Calls a loss of `tf.nn`, which takes only float32."""

  def dense(values: TensorLike) -> tf.Tensor:
    wide = tf.cast(values, tf.float32)
    return tf.reshape(wide, tf.shape(wide))  # Its gradient is never sparse.

  if isinstance(weights, list) and hasattr(weights[0], "shape"):
    weights = weights[0]
  if sampled_values is not None:
    sampled_values = [sampled_values[0], *map(dense, sampled_values[1:])]
  inputs = tf.convert_to_tensor(inputs)
  result = loss(
    dense(weights),
    dense(biases),
    labels,
    dense(inputs),
    *counts,
    sampled_values,
  )
  return tf.cast(result, inputs.dtype)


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
    raise errors.invalid_argument(
      f"The batch size in the data, {data.shape}, is not that in the labels, "
      f"{labels.shape}."
    )
  label_length = _check_lengths(label_length, data)
  data_length = _check_lengths(data_length, data)
  if dtype != data.dtype:
    data = _cast_forward_only(data, dtype)
  loss = ctc.ctc_loss(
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
    raise errors.invalid_argument(
      f"top_paths={top_paths} must not exceed beam_width={beam_width}."
    )
  lengths = _check_lengths(lengths, data)
  blank_index %= data.shape.as_list()[2]
  return ctc_search.beam_search(
    data, lengths, beam_width, top_paths, blank_index, from_logits
  )
