"""What both back ends need to know about a recurrent layer."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Cell:
  """The weights and settings of G gates, from I features to U units.

  An LSTM's blocks of columns are in the order i, f, g, o, and a GRU's z, r, n.

  Attributes:
    kernel: `[I, G * U]`.
    recurrent_kernel: `[U, G * U]`.
    bias: `[G * U]`.
    recurrent_bias: `[G * U]`, only for a GRU that resets after its product.
    activation: The name of the candidate's activation.
    recurrent_activation: The name of the gates' activation.
    partials_dtype: The dtype in which Poplar accumulates products.
    options: Poplar's options for the forward pass.
    options_bwd: Poplar's options for the backward pass.
  """

  kernel: tf.Tensor
  recurrent_kernel: tf.Tensor
  bias: tf.Tensor
  recurrent_bias: tf.Tensor | None = None
  activation: str = "tanh"
  recurrent_activation: str = "sigmoid"
  partials_dtype: tf.DType = tf.float32
  options: Mapping[str, Any] | None = None
  options_bwd: Mapping[str, Any] | None = None

  @property
  def units(self) -> int:
    """U, the size of the state."""
    return int(self.recurrent_kernel.shape[0])

  def cast(self, dtype: tf.DType) -> Cell:
    """Returns the same cell with its weights in `dtype`."""
    recurrent_bias = self.recurrent_bias
    if recurrent_bias is not None:
      recurrent_bias = tf.cast(recurrent_bias, dtype)
    return dataclasses.replace(
      self,
      kernel=tf.cast(self.kernel, dtype),
      recurrent_kernel=tf.cast(self.recurrent_kernel, dtype),
      bias=tf.cast(self.bias, dtype),
      recurrent_bias=recurrent_bias,
    )
