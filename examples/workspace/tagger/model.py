"""A small model that gives a sentence one tag."""

from pathlib import Path

import yaml
from tensorflow import keras

from ipu_tensorflow_addons.keras import layers, optimizers

SETTINGS = yaml.safe_load(Path(__file__).with_name("settings.yaml").read_text())


def build() -> keras.Model:
  """Returns the model, compiled. Call it in a strategy's scope to use IPUs."""
  model = keras.Sequential(
    [
      layers.Embedding(SETTINGS["vocabulary"], SETTINGS["width"]),
      layers.LSTM(SETTINGS["width"]),
      keras.layers.Dense(1, "sigmoid"),
    ]
  )
  optimizer = optimizers.AdamIpuOptimizer(SETTINGS["learning_rate"])
  model.compile(optimizer, "binary_crossentropy", steps_per_execution=4)
  return model
