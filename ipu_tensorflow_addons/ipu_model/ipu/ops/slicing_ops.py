"""`ipu.slicing_ops`: copies of runs of rows."""

from __future__ import annotations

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
  """
  dst = _guards.check_input(dst, "sequence_slice", _guards.NUMBERS)
  src = _guards.check_input(src, "sequence_slice", _guards.NUMBERS)
  num_elems = tf.convert_to_tensor(num_elems, tf.int32)
  src_offsets = tf.convert_to_tensor(src_offsets, tf.int32)
  dst_offsets = tf.convert_to_tensor(dst_offsets, tf.int32)
  shapes = {tuple(v.shape) for v in (num_elems, src_offsets, dst_offsets)}
  if len(shapes) > 1 or num_elems.shape.rank != 1 or num_elems.shape[0] == 0:
    raise ValueError(
      "`num_elems` and the offsets must be vectors of one length above 0, but "
      f"their shapes are {shapes}."
    )
  if src.shape[1:] != dst.shape[1:]:
    raise ValueError(
      f"`src` and `dst` must agree beyond axis 0, but are {src.shape} and "
      f"{dst.shape}."
    )
  # `[D, N]`: the position of each row of `dst` within each run.
  position = tf.range(dst.shape[0])[:, None] - dst_offsets
  is_in_run = (position >= 0) & (position < num_elems)
  src_rows = tf.reduce_max(tf.where(is_in_run, src_offsets + position, 0), 1)
  mask_shape = [-1] + [1] * (dst.shape.rank - 1)
  is_written = tf.reshape(tf.reduce_any(is_in_run, 1), mask_shape)
  unused = tf.zeros_like(dst) if zero_unused else dst
  return tf.where(is_written, tf.gather(src, src_rows), unused)
