"""`ipu.slicing_ops`: copies of runs of rows."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards


def sequence_slice(
  dst: TensorLike,
  src: TensorLike,
  num_elems: TensorLike,
  src_offsets: TensorLike,
  dst_offsets: TensorLike,
  zero_unused: bool,
) -> tf.Tensor:
  """Returns `dst` with N runs of the rows of `src` written over it.

  Args:
    dst: `[D, ...]`.
    src: `[S, ...]`, with rows of the same shape.
    num_elems: `[N]`, the number of rows in each run.
    src_offsets: `[N]`, where each run starts in `src`.
    dst_offsets: `[N]`, where each run starts in `dst`.
    zero_unused: Whether the other rows become zero, or keep their values.

  Only `src` has a gradient: the same copy, backwards. So as in the SDK, without
  `zero_unused` its rows that were not copied get their own values as gradients.
  """
  dst = _guards.check_input(dst, "sequence_slice", _guards.NUMBERS)
  src = _guards.check_input(src, "sequence_slice", _guards.NUMBERS)
  num_elems = tf.convert_to_tensor(num_elems, tf.int32)
  src_offsets = tf.convert_to_tensor(src_offsets, tf.int32)
  dst_offsets = tf.convert_to_tensor(dst_offsets, tf.int32)
  shapes = {
    tuple(v.shape.as_list()) for v in (num_elems, src_offsets, dst_offsets)
  }
  if len(shapes) > 1 or num_elems.shape.rank != 1 or num_elems.shape[0] == 0:
    raise ValueError(
      "`num_elems` and the offsets must be vectors with matching, nonzero "
      f"shapes, but they have {shapes}."
    )
  if src.shape[1:] != dst.shape[1:]:
    raise ValueError(
      f"For `src` and `dst`, the inner shapes must match, but they are "
      f"{src.shape} and {dst.shape}."
    )

  @tf.custom_gradient
  def copy(rows: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    def gradient(upstream: tf.Tensor) -> tf.Tensor:
      upstream = tf.convert_to_tensor(upstream)
      return _copy(
        rows, upstream, num_elems, dst_offsets, src_offsets, zero_unused
      )

    result = _copy(dst, rows, num_elems, src_offsets, dst_offsets, zero_unused)
    return result, gradient

  return copy(src)


def sequence_slice_pack(
  dst: TensorLike,
  src: TensorLike,
  num_elems: TensorLike,
  dst_offsets: TensorLike,
  zero_unused: bool,
) -> tf.Tensor:
  """Does as `sequence_slice`, with runs that follow one another in `src`."""
  starts = _starts(num_elems)
  return sequence_slice(dst, src, num_elems, starts, dst_offsets, zero_unused)


def sequence_slice_unpack(
  src: TensorLike,
  num_elems: TensorLike,
  src_offsets: TensorLike,
  total_elements: int,
) -> tf.Tensor:
  """Returns `total_elements` rows, which begin with the runs of `src`."""
  src = tf.convert_to_tensor(src)
  dst = tf.zeros([total_elements, *src.shape[1:]], src.dtype)
  starts = _starts(num_elems)
  return sequence_slice(dst, src, num_elems, src_offsets, starts, True)


def _starts(num_elems: TensorLike) -> tf.Tensor:
  return tf.cumsum(tf.convert_to_tensor(num_elems, tf.int32), exclusive=True)


def _copy(
  dst: tf.Tensor,
  src: tf.Tensor,
  num_elems: tf.Tensor,
  src_offsets: tf.Tensor,
  dst_offsets: tf.Tensor,
  zero_unused: bool,
) -> tf.Tensor:
  # `[D, N]`: the position of each row of `dst` within each run.
  position = tf.range(dst.shape.as_list()[0])[:, None] - dst_offsets
  is_in_run = (position >= 0) & (position < num_elems)
  last_run = tf.reduce_max(
    tf.where(is_in_run, tf.range(tf.size(num_elems)), 0), 1
  )
  src_rows = tf.gather(src_offsets + position, last_run, batch_dims=1)
  src_rows = tf.clip_by_value(src_rows, 0, src.shape.as_list()[0] - 1)
  mask_shape = [-1] + [1] * (dst.shape.rank - 1)
  is_written = tf.reshape(tf.reduce_any(is_in_run, 1), mask_shape)
  unused = tf.zeros_like(dst) if zero_unused else dst
  return tf.where(is_written, tf.gather(src, src_rows), unused)
