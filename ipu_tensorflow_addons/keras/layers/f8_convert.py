"""Layers that convert to and from 8-bit floating point."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, Nest, TensorLike
from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import f8_ops


@serialization.register
class ConvertToF8(pipelines.CheckedLayer):
  """Rounds a tensor of any shape to 8-bit floating point.

  The result is an input for `Dense` or `ConvertFromF8`. It has no gradient.

  >>> metadata = f8_ops.create_metadata(f8_ops.Format.F143)
  >>> codes, _ = ConvertToF8()(tf.constant([7.0, 7.5]), metadata)
  >>> [hex(code) for code in codes.numpy()]
  ['0x56', '0x57']
  """

  def __init__(self, **kwargs: Any) -> None:
    # Mixed precision would lose values that the scale brings into range.
    super().__init__(**{**kwargs, "autocast": False})
    self.supports_masking = True

  def call(
    self, data: tf.Tensor, metadata: TensorLike, **kwargs: Any
  ) -> list[tf.Tensor]:
    """Converts `data`.

    Args:
      data: A floating-point tensor.
      metadata: The byte from `create_metadata` that gives the format and scale.
      **kwargs: Not used.

    Returns:
      The pair `[codes, metadata]`. `codes` is uint8, in the shape of `data`.
    """
    return list(f8_ops.convert_to_f8(data, metadata))

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    return None if mask is None else [mask, None]


@serialization.register
class ConvertFromF8(pipelines.CheckedLayer):
  """Converts 8-bit floating point to an ordinary tensor of the same shape.

  >>> metadata = f8_ops.create_metadata(f8_ops.Format.F152)
  >>> packed = f8_ops.convert_to_f8([1.5], metadata)
  >>> ConvertFromF8()(packed).numpy().tolist()
  [1.5]

  Args:
    dtype: The result's dtype.
    **kwargs: Keras's base arguments.
  """

  def __init__(self, dtype: DTypeLike = tf.half, **kwargs: Any) -> None:
    super().__init__(dtype=dtype, **kwargs)
    self.supports_masking = True

  def __call__(self, inputs: Nest, *args: Any, **kwargs: Any) -> tf.Tensor:
    return super().__call__(f8_ops.as_list(inputs), *args, **kwargs)

  def call(self, inputs: Nest, **kwargs: Any) -> tf.Tensor:
    """Returns the values of `inputs`, the pair `[codes, metadata]`."""
    if not f8_ops.is_packed(inputs):
      raise ValueError(
        f"`inputs` must be the pair [codes, metadata], but is {inputs!r}."
      )
    return f8_ops.convert_from_f8(inputs, self.compute_dtype)

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    return tf.nest.flatten(mask)[0]
