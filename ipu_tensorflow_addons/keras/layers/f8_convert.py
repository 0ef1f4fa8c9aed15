"""Layers that convert to and from 8-bit floating point."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.compat import serialization
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import f8_ops


@serialization.register
class ConvertToF8(pipelines.CheckedLayer):
  """Rounds a tensor of any shape to 8-bit floating point. It has no gradient.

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
    self, data: tf.Tensor, metadata: Any, **kwargs: Any
  ) -> list[tf.Tensor]:
    """Returns `[codes, metadata]`, for a byte from `create_metadata`."""
    return list(f8_ops.convert_to_f8(data, metadata))

  def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
    return None if mask is None else [mask, None]


@serialization.register
class ConvertFromF8(pipelines.CheckedLayer):
  """Turns `[codes, metadata]` into a tensor of `dtype`, with the codes' shape.

  >>> metadata = f8_ops.create_metadata(f8_ops.Format.F152)
  >>> packed = f8_ops.convert_to_f8([1.5], metadata)
  >>> ConvertFromF8()(packed).numpy().tolist()
  [1.5]
  """

  def __init__(self, dtype: Any = tf.half, **kwargs: Any) -> None:
    super().__init__(dtype=dtype, **kwargs)
    self.supports_masking = True

  def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    return super().__call__(f8_ops.as_list(inputs), *args, **kwargs)

  def call(self, inputs: Any, **kwargs: Any) -> tf.Tensor:
    """Returns the values."""
    if not f8_ops.is_packed(inputs):
      raise ValueError(
        f"`inputs` must be the pair [codes, metadata], but is {inputs!r}."
      )
    return f8_ops.convert_from_f8(inputs, self.compute_dtype)

  def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
    return tf.nest.flatten(mask)[0]
