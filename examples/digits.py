"""Trains the layers to read scikit-learn's 8 x 8 handwritten digits.

The data is from E. Alpaydin and C. Kaynak's Optical Recognition of Handwritten
Digits, in the UCI Machine Learning Repository.
"""

from __future__ import annotations

import argparse
import random

import numpy as np
import tensorflow as tf
from sklearn import datasets, model_selection

from ipu_tensorflow_addons.keras import layers
from ipu_tensorflow_addons.sdk import stack

_PIXELS = 64
_BATCH_SIZE = 32


def as_sequences(images: np.ndarray) -> list[np.ndarray]:
  """Returns each image's pixels, and how many there are up to its last ink."""
  pixels = (images / 16).astype(np.float32)
  lengths = _PIXELS - np.argmax(pixels[:, ::-1] > 0, axis=1)
  return [pixels, lengths[:, None].astype(np.int32)]


def build_model() -> tf.keras.Model:
  pixels = tf.keras.Input((_PIXELS,))
  lengths = tf.keras.Input((1,), dtype="int32")
  features, _ = layers.EffectiveTransformer(
    output_layer_size=64,
    max_batch_size=_BATCH_SIZE,
    num_attention_heads=2,
    attention_head_size=4,
    layer_norm_output=False,
  )([pixels, lengths, pixels, lengths])
  features = layers.LayerNormalization()(features)
  features = tf.keras.layers.ReLU()(features)
  features = layers.Dropout(0.1)(features)
  return tf.keras.Model([pixels, lengths], tf.keras.layers.Dense(10)(features))


def train(epochs: int, seed: int = 0) -> tuple[float, int]:
  """Returns the accuracy on the held-out images, and how many there are."""
  tf.random.set_seed(seed)
  random.seed(seed)
  images, digits = datasets.load_digits(return_X_y=True)
  train_images, test_images, train_digits, test_digits = (
    model_selection.train_test_split(
      images, digits, test_size=0.2, stratify=digits, random_state=seed
    )
  )
  model = build_model()
  model.compile(
    tf.keras.optimizers.Adam(0.003),
    tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
  )
  model.fit(
    as_sequences(train_images), train_digits, _BATCH_SIZE, epochs, verbose=2
  )
  guesses = model.predict(as_sequences(test_images), verbose=0).argmax(axis=1)
  return float(np.mean(guesses == test_digits)), len(test_digits)


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("--epochs", type=int, default=20, help="(default: 20)")
  accuracy, images = train(parser.parse_args().epochs)
  print(f"Held-out accuracy: {accuracy:.1%} of {images} images")
  print(f"Ran on the host: {stack.describe()}")


if __name__ == "__main__":
  main()
