"""Trains a pipelined LSTM on digits, and saves it in each of Keras 2's ways.

It is a program for two IPUs and TensorFlow 2.6, whose files the guide "Move off
the IPU" starts from. The LSTM reads a digit's eight rows in turn.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from sklearn import datasets
from tensorflow import keras
from tensorflow.python import ipu

from ipu_tensorflow_addons.keras import layers, optimizers
from ipu_tensorflow_addons.sdk import stack

_BATCH_SIZE, _GROUP = 16, 4
_TRAINING_ROWS, _HELD_OUT_ROWS = 1536, 256


def build_model() -> keras.Model:
  rows = keras.Input((8, 8), name="rows")
  with keras.ipu.PipelineStage(0):
    x = layers.LSTM(32, return_sequences=True, name="first")(rows)
    x = layers.GroupNormalization(4)(layers.Dropout(0.1)(x))
  with keras.ipu.PipelineStage(1):
    x = layers.LSTM(32, recurrent_activation="hard_sigmoid", name="second")(x)
    digits = layers.SerialDense(10, 2, "kernel_rows", name="digits")(x)
  return keras.Model(rows, digits)


def build_for_inference() -> keras.Model:
  """Returns the model for `convert --model`, which gives it its weights."""
  with ipu.ipu_strategy.IPUStrategy().scope():
    return build_model()


def main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument("directory", type=Path, help="where the files go")
  directory = parser.parse_args().directory
  digits = datasets.load_digits()
  x, y = np.float32(digits.images / 16), np.int32(digits.target)
  held_out = x[-_HELD_OUT_ROWS:]

  config = ipu.config.IPUConfig()
  config.auto_select_ipus = 2
  config.configure_ipu_system()
  with ipu.ipu_strategy.IPUStrategy().scope():
    model = build_model()
    model.set_pipelining_options(gradient_accumulation_steps_per_replica=_GROUP)
    model.compile(
      optimizers.AdamIpuOptimizer(0.01),
      keras.losses.SparseCategoricalCrossentropy(from_logits=True),
      steps_per_execution=_GROUP,
    )
    model.fit(x[:_TRAINING_ROWS], y[:_TRAINING_ROWS], _BATCH_SIZE, 5, verbose=0)
    predictions = model.predict(held_out, _BATCH_SIZE)
    model.save(str(directory / "model.h5"))
    model.save(str(directory / "saved_model"))
    model.save_weights(str(directory / "checkpoints/last"))
  np.savez(directory / "sample.npz", rows=held_out)
  np.save(directory / "predictions.npy", predictions)
  accuracy = np.mean(predictions.argmax(1) == y[-_HELD_OUT_ROWS:])
  device = "an IPU model" if ipu.utils.running_on_ipu_model() else "IPUs"
  print(f"Held-out accuracy: {accuracy:.1%}")
  print(f"Ran on {device}: {stack.describe()}")


if __name__ == "__main__":
  main()
