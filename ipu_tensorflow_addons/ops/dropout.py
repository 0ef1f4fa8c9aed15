"""Dropout."""

from __future__ import annotations

from typing import Callable, Sequence, Union

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import dropout as poplar
from ipu_tensorflow_addons.backends.portable import dropout as portable
from ipu_tensorflow_addons.backends.portable import tensors

# The mask's size along each axis: 1, or the input's, for which None may stand.
NoiseShape = Union[tf.Tensor, Sequence[Union[int, tf.Tensor, None]]]


def dropout(
  inputs: tf.Tensor,
  rate: float | tf.Tensor,
  noise_shape: NoiseShape | None = None,
  seed: TensorLike | None = None,
  ref: bool = True,
  training: bool | tf.Tensor | None = True,
  name: str | None = None,
  draw_seed: Callable[[], tf.Tensor | None] | None = None,
) -> tf.Tensor:
  """Zeroes elements with probability `rate`, and scales up the others.

  The arguments are those of the `Dropout` layer. With no `seed`, a host takes
  one from `draw_seed`, or else from TensorFlow. An IPU has its own generator.
  """
  is_rate_fixed = not tf.is_tensor(rate)

  def drop() -> tf.Tensor:
    sizes, pair = checked(inputs, rate, noise_shape, seed)
    if is_rate_fixed and rate == 0:
      return inputs
    is_static = is_rate_fixed and not any(map(tf.is_tensor, sizes or ()))
    if is_static and device.accepts(inputs):
      return poplar.dropout(inputs, rate, sizes, pair, ref, name)
    if pair is None and draw_seed and not device.tracing_for_ipu():
      pair = draw_seed()
    return portable.dropout(inputs, rate, sizes, pair)

  if tf.is_tensor(training):
    return tf.cond(tf.cast(training, tf.bool), drop, lambda: inputs)
  return drop() if training else inputs


def checked(
  inputs: tf.Tensor,
  rate: float | tf.Tensor,
  noise_shape: NoiseShape | None,
  seed: TensorLike | None,
) -> tuple[list[tensors.Size] | None, tf.Tensor | None]:
  """Checks the arguments, and returns the mask's sizes and the int32 seed."""
  if not tf.is_tensor(rate) and not 0 <= rate < 1:
    raise ValueError(f"The rate must be in the range [0, 1), but was {rate}.")
  return (
    None if noise_shape is None else _noise_sizes(noise_shape, inputs),
    None if seed is None else _seed_pair(seed),
  )


def _seed_pair(seed: TensorLike) -> tf.Tensor:
  pair = tf.convert_to_tensor(seed)
  if pair.shape != [2] or not pair.dtype.is_integer:
    raise ValueError(
      "Expected the seed to have a shape [2] and hold integers, as [42, 0] "
      f"does, but it was {seed!r}."
    )
  return tf.cast(pair, tf.int32)


def _noise_sizes(
  noise_shape: NoiseShape, inputs: tf.Tensor
) -> list[tensors.Size] | None:
  """Returns the mask's size along each axis, or None if it is the inputs'."""
  entries = (
    tf.unstack(noise_shape) if tf.is_tensor(noise_shape) else noise_shape
  )
  if len(entries) == 0:  # Poplar takes this for no shape.
    return None
  if len(entries) != inputs.shape.rank:
    raise ValueError(
      "The length of noise_shape must equal the rank of x, the input, but "
      f"noise_shape is {noise_shape} and the input's shape is {inputs.shape}."
    )
  sizes = []
  for entry, size in zip(entries, tensors.shape_of(inputs)):
    if entry is None:
      sizes.append(size)
      continue
    known = tf.get_static_value(entry)
    if known is None:
      sizes.append(tf.cast(entry, tf.int32))
    elif known == 1:
      sizes.append(1)
    elif tf.is_tensor(size) or known == size:
      sizes.append(size)
    else:
      raise ValueError(
        "Dimension mismatch: each entry of noise_shape must be 1, None or the "
        f"input's size, but it is {noise_shape} for a shape of {inputs.shape}."
      )
  return sizes
