"""Mends two faults in how Keras 2.13 to 2.15 save, for our classes alone."""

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


def save_in_keras_files(optimizer: Any) -> None:
  """A .keras file leaves out an optimizer that has the older hooks."""
  from keras.src.saving import saving_lib

  create_slots = optimizer._create_all_weights

  def save(self: Any, store: Any) -> None:
    weights = vars(self).get("_loaded_weights") or self.get_weights()
    for place, value in enumerate(weights):
      store[str(place)] = value

  def load(self: Any, store: Any) -> None:
    count = len(store.keys())
    vars(self)["_loaded_weights"] = [store[str(i)][...] for i in range(count)]

  def create_and_restore(self: Any, variables: Any) -> None:
    create_slots(self, variables)
    loaded = vars(self).pop("_loaded_weights", ())
    if len(loaded) > 1:  # Before the first step there are no slots.
      self.set_weights(loaded)

  optimizer.save_own_variables, optimizer.load_own_variables = save, load
  optimizer.build = optimizer._create_all_weights = create_and_restore
  is_saved = saving_lib._is_keras_trackable
  saving_lib._is_keras_trackable = lambda x: (
    isinstance(x, optimizer) or is_saved(x)
  )
