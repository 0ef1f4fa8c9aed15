"""`ipu.image_ops`: the preparation of images on the IPU."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.runtime import errors, markers


def normalise_image(
  image: TensorLike,
  channel_offsets: TensorLike,
  channel_scales: TensorLike,
  scale: float = 1,
  name: str | None = None,
) -> tf.Tensor:
  """Returns `(image * scale - channel_offsets) * channel_scales`.

  The three channels get a fourth of zeros, and uint8 becomes float16.
  """
  dtypes = (*_guards.FLOATS, tf.uint8)
  image = _guards.check_input(image, "normalise_image", dtypes)
  offsets = tf.cast(channel_offsets, tf.float32)
  scales = tf.cast(channel_scales, tf.float32)
  dtype = tf.float16 if image.dtype == tf.uint8 else image.dtype
  if fault := _fault(image, offsets, scales):
    result = tf.zeros([*image.shape[:-1], 4], dtype)
    return markers.refused(result, errors.invalid_argument(fault))
  pixels = (tf.cast(image, tf.float32) * scale - offsets) * scales
  padded = tf.concat([pixels, tf.zeros_like(pixels[..., :1])], axis=-1)
  return tf.cast(padded, dtype)


def _fault(image: tf.Tensor, offsets: tf.Tensor, scales: tf.Tensor) -> str:
  """Returns what is wrong with the sizes, if anything is."""
  if image.shape[-1] != 3:
    return f"The image has {image.shape[-1]} channels, expected 3."
  for name, vector in (
    ("channel_offsets", offsets),
    ("channel_scales", scales),
  ):
    if vector.shape != [3]:
      return (
        f"The shape of {name}, {vector.shape}, must be the same size as the "
        "number of image channels 3."
      )
  return ""
