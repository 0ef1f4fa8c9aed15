"""`ipu.image_ops`: the preparation of images on the IPU."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards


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
  if image.shape[-1] != 3:
    raise ValueError(f"`image` must have 3 channels, but is {image.shape}.")
  offsets = tf.cast(channel_offsets, tf.float32)
  scales = tf.cast(channel_scales, tf.float32)
  pixels = (tf.cast(image, tf.float32) * scale - offsets) * scales
  padded = tf.concat([pixels, tf.zeros_like(pixels[..., :1])], axis=-1)
  return tf.cast(padded, tf.float16 if image.dtype == tf.uint8 else image.dtype)
