"""Mends faults in how Keras 2.13 to 2.15 load, for our classes alone."""

from __future__ import annotations

from typing import Any

from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3

IN_USE = not KERAS_3 and ".src." in keras.Model.__module__


def load_by_registered_name(package: str) -> None:
  """In an h5 file, a wrapped class has its bare name where Keras looks."""
  from keras.src.saving.legacy import serialization

  original = serialization.class_and_config_for_serialized_keras_object

  def class_and_config(config: Any, *args: Any, **kwargs: Any) -> Any:
    name = isinstance(config, dict) and config.get("registered_name")
    if name and name.startswith(f"{package}>"):
      config = {**config, "class_name": name}
    return original(config, *args, **kwargs)

  serialization.class_and_config_for_serialized_keras_object = class_and_config


def note_layer_names(model: Any) -> None:
  """Tells our optimizers the layer of each weight that is not named for it.

  The reader of .keras files builds layers outside their name scopes.
  """
  for layer in model._flatten_layers():
    for weight in (*layer._trainable_weights, *layer._non_trainable_weights):
      if layer.name not in weight.name.split("/")[:-1]:
        weight._name_with_layer = f"{layer.name}/{weight.name}"
