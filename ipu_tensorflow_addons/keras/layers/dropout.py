"""The dropout layer."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Config, ShapeLike
from ipu_tensorflow_addons.compat import seeds, serialization
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import dropout


@serialization.register
class Dropout(pipelines.CheckedLayer):
  """In training, zeroes random elements and divides the rest by `1 - rate`.

  >>> layer = Dropout(0.5, seed=[1, 2])
  >>> sorted(set(layer(tf.ones([100]), training=True).numpy().tolist()))
  [0.0, 2.0]

  Args:
    rate: The probability that an element is dropped, in [0, 1).
    noise_shape: The mask's shape, with the input's rank. An entry of 1 shares
      the mask along that axis, and None stands for the input's size.
    seed: A pair of integers, where stock Keras takes one. With a seed, the
      mask is **the same on every call**. An IPU's mask is not the host's.
    **kwargs: Keras's base arguments, and `ref`. On an IPU, `ref=True` (the
      default) makes the mask again for the gradient in place of storing it.
  """

  def __init__(
    self,
    rate: float,
    noise_shape: Sequence[int | None] | tf.Tensor | None = None,
    seed: Sequence[int] | tf.Tensor | None = None,
    **kwargs: Any,
  ) -> None:
    ref = kwargs.pop("ref", True)
    super().__init__(**kwargs)
    self.seed = seed
    self.rate = rate
    self.noise_shape = noise_shape
    self.ref = ref
    self.supports_masking = True

  def __setattr__(self, name: str, value: Any) -> None:
    super().__setattr__(name, value)
    # Only a layer that draws its own masks needs a generator. The rate and the
    # seed can both be assigned later, so it is decided here.
    if name in ("rate", "seed") and self.seed is None:
      rate = getattr(self, "rate", 0)
      if tf.is_tensor(rate) or rate:
        seeds.add_generator(self)

  def build(self, input_shape: ShapeLike) -> None:
    self.built = True

  def call(
    self, inputs: tf.Tensor, training: bool | tf.Tensor | None = None
  ) -> tf.Tensor:
    """Returns a tensor like `inputs`, which is unchanged unless `training`."""
    return dropout.dropout(
      inputs,
      self.rate,
      noise_shape=self.noise_shape,
      seed=self.seed,
      ref=self.ref,
      training=training,
      name=self.name,
      draw_seed=lambda: seeds.draw(self),
    )

  def compute_output_shape(self, input_shape: ShapeLike) -> ShapeLike:
    return input_shape

  def get_config(self) -> Config:
    return self._config("rate", "noise_shape", "seed", "ref")
