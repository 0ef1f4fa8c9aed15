"""Copes with Keras 2.13 to 2.15, the Keras 2 releases with .keras files."""

from __future__ import annotations

from tensorflow import keras

from ipu_tensorflow_addons._typing import Model
from ipu_tensorflow_addons.compat import KERAS_3

IN_USE = not KERAS_3 and ".src." in keras.Model.__module__


def note_layer_names(model: Model) -> None:
  """Records its layer's name on each weight whose own name lacks it.

  The reader of .keras files builds layers outside their name scopes, and our
  optimizers exclude weights from decay by the whole name.
  """
  for layer in model._flatten_layers():
    for weight in (*layer._trainable_weights, *layer._non_trainable_weights):
      if layer.name not in weight.name.split("/")[:-1]:
        weight._name_with_layer = f"{layer.name}/{weight.name}"
