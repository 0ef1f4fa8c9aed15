"""Trains a recurrent model with CTC to read strips of handwritten digits.

Each strip is two to five of scikit-learn's 8 x 8 digits, side by side with
random gaps. The model reads it a column at a time, and is never told where a
digit starts. The held-out strips are made of images that it has not seen.

The data is from E. Alpaydin and C. Kaynak's Optical Recognition of Handwritten
Digits, in the UCI Machine Learning Repository.
"""

from __future__ import annotations

import argparse
import random
from typing import Sequence

import numpy as np
import tensorflow as tf
from sklearn import datasets, model_selection

from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.sdk import stack

_SIDE, _MOST_DIGITS, _WIDEST_GAP = 8, 5, 2
_COLUMNS = _MOST_DIGITS * (_SIDE + _WIDEST_GAP)
_BLANK = 10
_BATCH_SIZE = 32


def make_strips(
  images: np.ndarray, digits: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
  """Returns the strips' columns, widths, and labels padded with blanks."""
  columns = np.zeros((count, _COLUMNS, _SIDE), np.float32)
  widths = np.zeros(count, np.int32)
  labels = np.full((count, _MOST_DIGITS), _BLANK, np.int32)
  for strip in range(count):
    chosen = rng.choice(len(images), rng.integers(2, _MOST_DIGITS + 1))
    labels[strip, : len(chosen)] = digits[chosen]
    for image in images[chosen]:
      start = widths[strip] + rng.integers(_WIDEST_GAP + 1)
      columns[strip, start : start + _SIDE] = image.T / 16
      widths[strip] = start + _SIDE
  return columns, widths, labels


class Reader(tf.keras.Model):
  """Gives time-major logits for the ten digits and the blank."""

  def __init__(self) -> None:
    super().__init__()
    self.window = tf.keras.layers.Conv1D(
      48, 5, padding="same", activation="relu"
    )
    self.context = tf.keras.layers.Bidirectional(
      layers.PopnnGRU(48, return_sequences=True)
    )
    self.classify = tf.keras.layers.Dense(_BLANK + 1)

  def call(self, columns: tf.Tensor, widths: tf.Tensor) -> tf.Tensor:
    mask = tf.sequence_mask(widths, _COLUMNS)
    features = self.context(self.window(columns), mask=mask)
    return tf.transpose(self.classify(features), [1, 0, 2])


def edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
  """Returns the Levenshtein distance between two strings."""
  row = list(range(len(second) + 1))
  for i, a in enumerate(first, start=1):
    above, row = row, [i]
    for j, b in enumerate(second):
      row.append(min(above[j] + (a != b), above[j + 1] + 1, row[j] + 1))
  return row[-1]


def as_text(labels: np.ndarray) -> list[str]:
  return ["".join(str(x) for x in row if x != _BLANK) for row in labels]


def train(steps: int, seed: int = 0) -> tuple[list[str], list[str]]:
  """Returns what the held-out strips say, and what the model read."""
  tf.random.set_seed(seed)
  random.seed(seed)
  rng = np.random.default_rng(seed)
  data = datasets.load_digits()
  train_images, test_images, train_digits, test_digits = (
    model_selection.train_test_split(
      data.images, data.target, test_size=0.2, random_state=seed
    )
  )
  reader = Reader()
  ctc_loss = layers.CTCLoss(_BLANK, from_logits=True)
  schedule = tf.keras.optimizers.schedules.CosineDecay(0.02, steps)
  optimizer = optimizers.AdamIpuOptimizer(schedule, global_clipnorm=5.0)

  @tf.function
  def train_step(
    columns: tf.Tensor, widths: tf.Tensor, labels: tf.Tensor
  ) -> tf.Tensor:
    counts = tf.reduce_sum(tf.cast(labels != _BLANK, tf.int32), axis=1)
    with tf.GradientTape() as tape:
      loss = ctc_loss(labels, reader(columns, widths), counts, widths)[0]
    optimizer.minimize(loss, reader.trainable_weights, tape=tape)
    return loss

  for step in range(1, steps + 1):
    loss = train_step(
      *make_strips(train_images, train_digits, _BATCH_SIZE, rng)
    )
    if step % 100 == 0:
      print(f"Step {step}: loss {float(loss):.3f}")

  columns, widths, labels = make_strips(test_images, test_digits, 500, rng)
  decode = layers.CTCPredictionsLayer(_BLANK, beam_width=8, from_logits=True)
  readings = decode(reader(tf.constant(columns), tf.constant(widths)), widths)
  return as_text(labels), as_text(readings.numpy())


def error_rate(truths: Sequence[str], readings: Sequence[str]) -> float:
  """Returns the edits that would correct the readings, per true digit."""
  return sum(map(edit_distance, truths, readings)) / sum(map(len, truths))


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("--steps", type=int, default=600, help="(default: 600)")
  truths, readings = train(parser.parse_args().steps)
  for truth, reading in zip(truths[:8], readings):
    print(f"{truth:>{_MOST_DIGITS}} read as {reading}")
  print(
    f"Held-out error rate: {error_rate(truths, readings):.1%} of the digits "
    f"in {len(truths)} strips"
  )
  print(f"Ran on the host: {stack.describe()}")


if __name__ == "__main__":
  main()
