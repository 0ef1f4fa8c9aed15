"""Trains on IPUs to read handwritten digits, with replicas or as a pipeline.

This is an ordinary IPU program. Without a Poplar SDK, run it on the IPU model:

    ipu-addons run examples/ipu_digits.py replicated
    ipu-addons run examples/ipu_digits.py pipelined

The data is from E. Alpaydin and C. Kaynak's Optical Recognition of Handwritten
Digits, in the UCI Machine Learning Repository, by way of scikit-learn.
"""

from __future__ import annotations

import argparse

import numpy as np
import tensorflow as tf
from sklearn import datasets, model_selection
from tensorflow.python import ipu

from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.sdk import stack

_IPUS = 4
_BATCH_SIZE = 8
# Each is a whole number of batches, which four replicas share out evenly.
_TRAINING_IMAGES, _TEST_IMAGES = 1408, 384


def build_model() -> tf.keras.Model:
  return tf.keras.Sequential(
    [
      tf.keras.Input((8, 8)),
      layers.LSTM(64),
      layers.LayerNormalization(),
      tf.keras.layers.Dense(64, activation="relu"),
      tf.keras.layers.Dense(10),
    ]
  )


def train(pipelined: bool, epochs: int = 15) -> float:
  """Returns the accuracy on the held-out images."""
  config = ipu.config.IPUConfig()
  config.auto_select_ipus = _IPUS
  config.configure_ipu_system()
  ipu.utils.reset_ipu_seed(0)

  data = datasets.load_digits()
  train_x, test_x, train_y, test_y = model_selection.train_test_split(
    (data.images / 16).astype(np.float32),
    data.target.astype(np.int32),
    train_size=_TRAINING_IMAGES,
    test_size=_TEST_IMAGES,
    random_state=0,
  )
  with ipu.ipu_strategy.IPUStrategy().scope():
    # Alone, the model takes one IPU and so has four replicas.
    model = build_model()
    if pipelined:
      # Two replicas of two stages, each of which updates after four batches.
      model.set_pipeline_stage_assignment([0, 0, 1, 1])
      model.set_pipelining_options(gradient_accumulation_steps_per_replica=4)
    model.compile(
      optimizers.AdamIpuOptimizer(0.005),
      tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
      steps_per_execution=4,
    )
    model.fit(train_x, train_y, _BATCH_SIZE, epochs, verbose=2)
    guesses = model.predict(test_x, _BATCH_SIZE).argmax(axis=1)
  return float(np.mean(guesses == test_y))


def main() -> None:
  parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
  )
  parser.add_argument("how", choices=["replicated", "pipelined"])
  accuracy = train(parser.parse_args().how == "pipelined")
  device = "an IPU model" if ipu.utils.running_on_ipu_model() else "IPUs"
  print(f"Held-out accuracy: {accuracy:.1%} of {_TEST_IMAGES} images")
  print(f"Ran on {device}: {stack.describe()}")


if __name__ == "__main__":
  main()
