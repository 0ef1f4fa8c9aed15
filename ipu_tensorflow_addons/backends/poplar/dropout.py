"""Dropout on Poplar."""

from __future__ import annotations

import tensorflow as tf


def dropout(
  inputs: tf.Tensor,
  rate: float,
  noise_shape: list[int] | None,
  seed: tf.Tensor | None,
  ref: bool,
  name: str | None,
) -> tf.Tensor:
  """Applies Poplar's dropout, with a gradient whatever `ref` is."""
  from tensorflow.python.ipu.ops import rand_ops

  def drop(values: tf.Tensor) -> tf.Tensor:
    return rand_ops.dropout(
      values, rate=rate, noise_shape=noise_shape, seed=seed, ref=ref, name=name
    )

  if ref:
    return drop(inputs)
  # Poplar has no gradient for this form. A product with its mask has one.
  return inputs * tf.stop_gradient(drop(tf.ones_like(inputs)))
