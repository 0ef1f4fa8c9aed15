"""Chains of layers with masks, and what a pipeline would make of them."""

from __future__ import annotations

from typing import Callable, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model
from ipu_tensorflow_addons.keras import layers

stock = keras.layers
IDS = np.int32([[3, 1, 0, 0], [2, 0, 0, 0]])


class MaskedSum(keras.layers.Layer):
  """A user's layer, which takes a mask but does not pass it on."""

  def call(self, x: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
    if mask is not None:
      x *= tf.cast(mask, x.dtype)[..., None]
    return tf.reduce_sum(x, 1)


def _embedding(mask_zero: bool = True) -> Layer:
  return layers.Embedding(5, 2, mask_zero=mask_zero)


CHAINS: dict[str, Callable[[], list[Layer]]] = {
  "recurrent": lambda: [
    _embedding(),
    stock.Dense(2),
    layers.LSTM(2),
    stock.Dense(2),
  ],
  "stock_source": lambda: [
    stock.Embedding(5, 2, mask_zero=True),
    layers.GRU(2),
    stock.Dense(2),
  ],
  "stock_user": lambda: [
    _embedding(),
    stock.GlobalAveragePooling1D(),
    stock.Dense(2),
  ],
  "own_user": lambda: [_embedding(), MaskedSum(), stock.Dense(2)],
  "loss": lambda: [_embedding(), layers.Dropout(0.5), stock.Dense(2)],
  "unused": lambda: [_embedding(), stock.Dense(2), stock.Flatten()],
  "made_again": lambda: [
    layers.Embedding(5, 1, mask_zero=True, weights=[np.arange(5.0)[:, None]]),
    stock.Masking(),
    stock.GlobalAveragePooling1D(),
  ],
  "no_mask": lambda: [_embedding(False), MaskedSum(), stock.Dense(2)],
}


class Subclassed(keras.Model):
  def __init__(self, parts: Sequence[Layer]) -> None:
    super().__init__()
    self.parts = list(parts)

  def call(self, x: tf.Tensor) -> tf.Tensor:
    for part in self.parts:
      x = part(x)
    return x


def _ids() -> tf.Tensor:
  return keras.Input(IDS.shape[1:], dtype="int32")


def sequential(parts: Sequence[Layer]) -> Model:
  return keras.Sequential([_ids(), *parts])


def functional(parts: Sequence[Layer]) -> Model:
  x = ids = _ids()
  for part in parts:
    x = part(x)
  return keras.Model(ids, x)


def subclassed(parts: Sequence[Layer]) -> Model:
  model = Subclassed(parts)
  model(tf.constant(IDS))
  return model


def nested(parts: Sequence[Layer]) -> Model:
  return functional([sequential(parts[:1]), keras.Sequential(parts[1:])])


KINDS = [sequential, functional, subclassed, nested]


def changes_the_result(
  parts: Sequence[Layer], cut: int, has_loss: bool
) -> bool:
  """Returns whether anything differs if only a tensor passes at the cut."""

  def run(cut: int | None) -> list[np.ndarray]:
    x = tf.constant(IDS)
    for index, part in enumerate(parts):
      x = part(tf.constant(x.numpy()) if index == cut else x)
    mask = getattr(x, "_keras_mask", None)
    return [x.numpy(), np.asarray(mask if has_loss else None)]

  return not all(map(np.array_equal, run(cut), run(None)))
