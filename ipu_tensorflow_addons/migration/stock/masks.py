"""Reads, applies and attaches masks, with Keras's own layers alone.

Keras's operations drop the masks of their inputs, and it has no layer whose job
is to attach one.
"""

from __future__ import annotations

import keras
from keras import KerasTensor as Tensor

from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.migration.stock.calls import Rewrite

ops = keras.ops

# Every float dtype holds this exactly, and no real row has it for every
# feature.
_PADDING = -32768.0


def of(x: Tensor, given: Tensor | None = None) -> Tensor | None:
  """Returns the mask that a call was given, or else the one that `x` has."""
  if given is not None:
    return ops.cast(given, "bool") if given.dtype != "bool" else given
  return keras_internals.module("backend.common.masking").get_keras_mask(x)


def remover(x: Tensor, name: str) -> keras.Layer:
  """Returns a stock layer that copies `x`, and does not support masks.

  A mask is an attribute of an array, and JAX gives back the same array for most
  operations that change nothing. For a padding it does not.
  """
  if padding := getattr(keras.layers, f"ZeroPadding{x.ndim - 2}D", None):
    return padding(0, dtype=x.dtype, name=name)
  return keras.layers.Permute(tuple(range(1, x.ndim)), dtype=x.dtype, name=name)


def zeroed(x: Tensor, mask: Tensor | None, value: float = 0.0) -> Tensor:
  """Returns `x`, with no mask, and with `value` where the mask is false."""
  if mask is None:
    return x
  while mask.ndim < x.ndim:
    mask = ops.expand_dims(mask, -1)
  return ops.where(mask, x, ops.full_like(x, value))


def zeroed_before_any_step(
  layer: keras.Layer, outputs: Tensor, mask: Tensor | None
) -> Tensor:
  """Returns a recurrent layer's outputs, with zeros until its first real step.

  TensorFlow gives zeros there anyway. JAX gives the layer's initial state.
  """
  if mask is None or mask.ndim != 2:
    return outputs
  if not layer.return_sequences:
    return zeroed(outputs, ops.any(mask, 1))
  if not hasattr(layer, "zero_output_for_mask") or layer.zero_output_for_mask:
    return outputs
  steps = ops.cast(ops.flip(mask, 1) if layer.go_backwards else mask, "int32")
  return zeroed(outputs, ops.cumsum(steps, 1) > 0)


def zeroed_and_attached(
  rewrite: Rewrite, x: Tensor, mask: Tensor | None
) -> Tensor:
  """Returns `x` with this mask, and with zeros where it is false."""
  if mask is None:
    return x
  if mask.ndim != x.ndim - 1:
    return attached(rewrite, zeroed(x, mask), mask)
  masking = rewrite.stock(
    keras.layers.Masking, part="masking", mask_value=_PADDING, dtype=x.dtype
  )
  return masking(zeroed(x, mask, _PADDING))


def attached(rewrite: Rewrite, x: Tensor, mask: Tensor | None) -> Tensor:
  """Returns `x` with this mask.

  A batch normalization that never trains changes nothing, and hands on a mask
  that it is given.
  """
  if mask is None:
    return x
  rewrite.note(
    "A frozen BatchNormalization, which changes no value, hands its mask on."
  )
  identity = rewrite.stock(
    keras.layers.BatchNormalization,
    part="mask",
    center=False,
    scale=False,
    epsilon=0.0,
    trainable=False,
    dtype=x.dtype,
  )
  return identity(x, mask=mask, training=False)


def at_run_time(x: Tensor) -> Tensor:
  """Returns the mask that `x` turns out to have, or else one that is all true.

  Keras's product of masked tensors is zero where they are masked.
  """
  ones = keras.layers.Rescaling(0.0, 1.0, dtype=x.dtype)(x)
  product = keras.layers.Multiply(dtype=x.dtype)([ones, ones])
  return ops.not_equal(product[..., 0], 0)
