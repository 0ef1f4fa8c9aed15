"""`ipu.f8_ops`: 8-bit floats, whose conversions pass through float16."""

from __future__ import annotations

from typing import Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, TensorLike
from ipu_tensorflow_addons.backends.portable import f8, tensors
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.runtime import markers
from ipu_tensorflow_addons.ops import f8_ops
from ipu_tensorflow_addons.ops.f8_ops import (
  Format,
  QuarterTensor,
  create_metadata,
)

__all__ = [
  "Format",
  "QuarterTensor",
  "convert_from_f8",
  "convert_to_f8",
  "create_metadata",
  "f8_conv_1d",
  "f8_conv_2d",
  "f8_conv_3d",
  "f8_matmul",
]


def convert_to_f8(
  values: TensorLike, metadata: TensorLike, name: str | None = None
) -> QuarterTensor:
  """Rounds values to the format and scale that `metadata` gives."""
  _, metadata = QuarterTensor(0, metadata)  # This checks and converts it.
  codes = f8.to_codes(_as_float16(values), metadata)
  return QuarterTensor(codes, tf.reshape(metadata, []))


def convert_from_f8(
  packed_input: QuarterTensor,
  dtype: DTypeLike = tf.half,
  name: str | None = None,
) -> tf.Tensor:
  """Returns the values that 8-bit floats stand for."""
  values = f8.from_codes(*QuarterTensor(*packed_input))
  return tf.cast(_as_float16(values), dtype)


def f8_matmul(
  lhs: QuarterTensor | tf.Tensor,
  rhs: QuarterTensor | tf.Tensor,
  name: str = "f8_matmul",
) -> tf.Tensor:
  """Returns `lhs @ rhs` as float16. Either may hold 8-bit floats."""
  for operand in (lhs, rhs):
    shape = tf.TensorShape(operand.shape)
    if shape.rank not in (2, 3) or not shape.is_fully_defined():
      raise ValueError(
        f"f8_matmul takes static shapes of rank 2 or 3, not {shape}."
      )
  left, right = _as_float32(lhs), _as_float32(rhs)
  multiply = tensors.matmul if right.shape.rank == 2 else tf.matmul
  return _as_float16(multiply(left, right))


def f8_conv_1d(
  inputs: QuarterTensor | tf.Tensor,
  filters: QuarterTensor | tf.Tensor,
  strides: int | Sequence[int],
  padding: str,
  data_format: str = "NWC",
  dilations: int | Sequence[int] = (1,),
  name: str = "f8_conv_1d",
) -> tf.Tensor:
  """Returns `tf.nn.conv1d` of the decoded values, as float16."""
  layouts = ("NWC", "NCW")
  return _convolve(
    inputs, filters, strides, padding, data_format, dilations, layouts
  )


def f8_conv_2d(
  inputs: QuarterTensor | tf.Tensor,
  filters: QuarterTensor | tf.Tensor,
  strides: Sequence[int],
  padding: str,
  data_format: str = "NHWC",
  dilations: Sequence[int] = (1, 1, 1, 1),
  name: str = "f8_conv_2d",
) -> tf.Tensor:
  """Returns `tf.nn.conv2d` of the decoded values, as float16."""
  layouts = ("NHWC", "NCHW")
  return _convolve(
    inputs, filters, strides, padding, data_format, dilations, layouts
  )


def f8_conv_3d(
  inputs: QuarterTensor | tf.Tensor,
  filters: QuarterTensor | tf.Tensor,
  strides: Sequence[int],
  padding: str,
  data_format: str = "NDHWC",
  dilations: Sequence[int] = (1, 1, 1, 1, 1),
  name: str = "f8_conv_3d",
) -> tf.Tensor:
  """Returns `tf.nn.conv3d` of the decoded values, as float16."""
  layouts = ("NDHWC", "NCDHW")
  return _convolve(
    inputs, filters, strides, padding, data_format, dilations, layouts
  )


def _convolve(
  inputs: QuarterTensor | tf.Tensor,
  filters: QuarterTensor | tf.Tensor,
  strides: int | Sequence[int],
  padding: str,
  data_format: str,
  dilations: int | Sequence[int],
  layouts: tuple[str, str],
) -> tf.Tensor:
  """Convolves in either of two `layouts`: channels last, and channels first."""
  if data_format not in layouts:
    raise ValueError(
      f"`data_format` must be one of {layouts}: {data_format!r}."
    )
  rank, is_first = len(data_format), data_format == layouts[1]
  image, kernel = _as_float32(inputs), _as_float32(filters)
  for shape in (image.shape, kernel.shape):
    if shape.rank != rank:
      raise ValueError(f"Shape must be rank {rank}, but is {shape}.")
    if not shape.is_fully_defined():
      raise ValueError(
        f"A convolution's shapes must be fully defined: {shape}."
      )

  def spatial(values: int | Sequence[int]) -> list[int]:
    sizes = [values] if isinstance(values, int) else list(values)
    if len(sizes) != rank:
      return sizes * ((rank - 2) // len(sizes))
    return sizes[2:] if is_first else sizes[1:-1]

  # A CPU has kernels only for channels last, and cannot both stride and dilate.
  if is_first:
    image = tf.transpose(image, [0, *range(2, rank), 1])
  for axis, rate in enumerate(spatial(dilations)):
    taps = kernel.shape.as_list()[axis]
    places = tf.one_hot(tf.range(taps) * rate, (taps - 1) * rate + 1)
    dilated = tf.tensordot(kernel, places, [[axis], [0]])
    order = list(range(rank - 1))
    kernel = tf.transpose(dilated, [*order[:axis], rank - 1, *order[axis:]])
  result = tf.nn.convolution(image, kernel, spatial(strides), padding)
  if is_first:
    result = tf.transpose(result, [0, rank - 1, *range(1, rank - 1)])
  return _guards.without_gradient(_as_float16(result), "IpuF8Conv")


def _as_float16(values: TensorLike) -> tf.Tensor:
  return markers.barrier(tf.cast(values, tf.float16))


def _as_float32(operand: QuarterTensor | tf.Tensor) -> tf.Tensor:
  if f8_ops.is_packed(operand):
    return f8.from_codes(*operand)
  return tf.cast(operand, tf.float32)
