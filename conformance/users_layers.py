"""Layers as users write them: one that saves well, and some that do not."""

from __future__ import annotations

import os
from typing import Any

import tensorflow as tf


class ClippedDense(tf.keras.layers.Layer):
  """A dense layer with a hand-written gradient, which it clips."""

  def __init__(self, units: int, limit: float = 1e9, **kwargs: Any) -> None:
    super().__init__(**kwargs)
    self.units, self.limit = units, limit

  def build(self, shape: tf.TensorShape) -> None:
    self.kernel = self.add_weight(name="kernel", shape=(shape[-1], self.units))
    self.bias = self.add_weight(name="bias", shape=(self.units,))

  def call(self, inputs: tf.Tensor) -> tf.Tensor:
    @tf.custom_gradient
    def dense(x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> Any:
      def gradient(dy: tf.Tensor) -> Any:
        dy = tf.clip_by_value(dy, -self.limit, self.limit)
        dx = tf.matmul(dy, kernel, transpose_b=True)
        return dx, tf.matmul(x, dy, transpose_a=True), tf.reduce_sum(dy, 0)

      return x @ kernel + bias, gradient

    return dense(inputs, *map(tf.convert_to_tensor, (self.kernel, self.bias)))

  def get_config(self) -> dict[str, Any]:
    return {**super().get_config(), "units": self.units, "limit": self.limit}


class ForgetsItsLimit(ClippedDense):
  def get_config(self) -> dict[str, Any]:
    return {**super().get_config(), "limit": 1e9}


class ForgetsItsScale(tf.keras.layers.Layer):
  def __init__(self, scale: float = 1, **kwargs: Any) -> None:
    super().__init__(**kwargs)
    self.scale = scale

  def call(self, inputs: tf.Tensor) -> tf.Tensor:
    return self.scale * inputs

  def get_config(self) -> dict[str, Any]:
    return {"name": self.name}


class CrashesOnLoading(ClippedDense):
  @classmethod
  def from_config(cls, config: Any) -> Any:
    os.abort()


class ForgetsItsMomentum(tf.keras.layers.BatchNormalization):
  def get_config(self) -> dict[str, Any]:
    return {**super().get_config(), "momentum": 0.99}
