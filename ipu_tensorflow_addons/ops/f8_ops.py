"""8-bit floating point, with the interface of IPU TensorFlow's `f8_ops`.

A value is a pair: uint8 codes, and one uint8 of metadata that gives their
format and a scale. Each code stands for its number times `2**scale`. Code 0x80
is NaN, and there is no infinity or negative zero. Nothing here has a gradient.

>>> metadata = create_metadata(Format.F143, scale=1)
>>> packed = convert_to_f8([0.5, 19.0, 1000.0], metadata)
>>> convert_from_f8(packed).numpy().tolist()
[0.5, 20.0, 480.0]
"""

from __future__ import annotations

import enum
from typing import Any, Iterable, Iterator

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, Nest, TensorLike
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import f8 as poplar
from ipu_tensorflow_addons.backends.portable import f8 as portable

__all__ = [
  "Format",
  "QuarterTensor",
  "convert_from_f8",
  "convert_to_f8",
  "create_metadata",
  "f8_matmul",
]


class Format(enum.IntEnum):
  """A format, named for its numbers of sign, exponent and mantissa bits.

  At scale 0, F143 runs from `2**-10` to 240, and F152 from `2**-17` to 57344.
  """

  F143 = 0
  F152 = 1


def create_metadata(fmt: Format, scale: int = 0) -> int:
  """Returns the metadata byte. A scale outside -32 to 31 wraps around."""
  format_bit = portable.F143_BIT if Format(fmt) == Format.F143 else 0
  return format_bit | scale % portable.SCALES


class QuarterTensor:
  """An 8-bit value: uint8 `data` of any shape, and one uint8 of `metadata`.

  It unpacks as the pair `data, metadata`.
  """

  def __init__(self, data: TensorLike, metadata: TensorLike) -> None:
    self.data = _as_uint8("data", data)
    self.metadata = _as_uint8("metadata", metadata)

  @property
  def shape(self) -> tf.TensorShape:
    """The shape of `data`."""
    return self.data.shape

  @property
  def dtype(self) -> tf.DType:
    """Always uint8."""
    return tf.uint8

  def numpy(self) -> list[np.ndarray]:
    """Returns `[data, metadata]` as NumPy values."""
    return [part.numpy() for part in self]

  def assign(self, new_values: Iterable[TensorLike], **kwargs: Any) -> None:
    """Assigns a pair to `data` and `metadata`, which must be variables."""
    for variable, value in zip(self, new_values):
      variable.assign(value, **kwargs)

  def __iter__(self) -> Iterator[tf.Tensor]:
    return iter((self.data, self.metadata))

  def __getitem__(self, index: Any) -> tf.Tensor:
    return self.data[index]

  def __len__(self) -> int:
    return self.shape.as_list()[0]


def is_packed(value: object) -> bool:
  """Returns whether this is a pair, or our or an SDK's QuarterTensor."""
  return isinstance(value, (list, tuple)) or hasattr(value, "metadata")


def as_list(value: Nest) -> Nest:
  """Returns an 8-bit value as a list, which Keras can follow. Others pass."""
  if not is_packed(value):
    return value
  return [tf.constant(x, tf.uint8) if isinstance(x, int) else x for x in value]


def convert_to_f8(
  values: TensorLike, metadata: TensorLike, name: str | None = None
) -> QuarterTensor:
  """Rounds values of any shape to the nearest code, with ties to even.

  Finite values that are too large give the largest code. Infinities give NaN.
  """
  with tf.name_scope(name or "convert_to_f8"):
    metadata = tf.reshape(_as_uint8("metadata", metadata), [])
    values = tf.convert_to_tensor(values)
    if not device.accepts(values, [values.dtype]):
      codes = portable.to_codes(values, metadata)
    elif values.dtype == tf.float16:
      codes = poplar.to_codes(values, metadata)
    else:
      # Poplar converts through float16. Scaling first keeps what it would lose.
      format_only, scale = portable.split_metadata(metadata)
      codes = poplar.to_codes(portable.unscaled(values, scale), format_only)
    return QuarterTensor(codes, metadata)


def convert_from_f8(
  packed_input: Iterable[TensorLike],
  dtype: DTypeLike = tf.half,
  name: str | None = None,
) -> tf.Tensor:
  """Returns the values of a QuarterTensor, or of a (data, metadata) pair."""
  with tf.name_scope(name or "convert_from_f8"):
    codes, metadata = QuarterTensor(*packed_input)
    if not device.accepts(codes, [tf.uint8]):
      return tf.cast(portable.from_codes(codes, metadata), dtype)
    if tf.as_dtype(dtype) == tf.float16:
      return poplar.from_codes(codes, tf.reshape(metadata, []))
    format_only, scale = portable.split_metadata(metadata)
    values = tf.cast(poplar.from_codes(codes, format_only), tf.float32)
    return tf.cast(values * portable.power_of_two(scale), dtype)


def f8_matmul(lhs: Nest, rhs: Nest, name: str = "f8_matmul") -> tf.Tensor:
  """Returns the float16 product of `[..., M, K]` and `[K, N]` or `[..., K, N]`.

  Each operand is an 8-bit value or an ordinary tensor.
  """
  with tf.name_scope(name):
    if is_packed(lhs) and is_packed(rhs):
      lhs, rhs = QuarterTensor(*lhs), QuarterTensor(*rhs)
      if rhs.shape.rank == 2 and device.accepts(lhs.data, [tf.uint8]):
        return poplar.matmul(lhs, rhs)
    return portable.matmul(_as_float32(lhs), _as_float32(rhs))


def _as_float32(operand: Nest) -> tf.Tensor:
  if is_packed(operand):
    return convert_from_f8(operand, tf.float32)
  return tf.cast(operand, tf.float32)


def _as_uint8(name: str, value: TensorLike) -> tf.Tensor:
  """Returns the argument `name` as a uint8 tensor. A variable stays one."""
  if isinstance(value, int) and not 0 <= value <= 0xFF:
    raise ValueError(f"`{name}` must be a byte, but is {value}.")
  if not isinstance(value, tf.Variable):
    hint = None if hasattr(value, "dtype") else tf.uint8
    value = tf.convert_to_tensor(value, dtype_hint=hint)
  if value.dtype != tf.uint8:
    raise TypeError(
      f"For `{name}`, only uint8 are supported, but it is {value.dtype.name}."
    )
  return value
