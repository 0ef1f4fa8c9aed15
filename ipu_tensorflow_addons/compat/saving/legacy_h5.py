"""Mends a fault in how Keras 3 reads h5 files, for our classes alone."""

from __future__ import annotations

from typing import Any

from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3

# Stored configs may hold this key, so it can never change.
AXIS_COPY = "axes"


def keep_axis(cls: type) -> None:
  """Has the reader give `cls` a copy of its config's `axis`.

  The reader drops an `axis` that has several entries before the class sees it.
  The layer would then refuse its weights or, if it has none, silently normalize
  over the last axis alone.
  """
  if not KERAS_3:
    return
  from keras.src.legacy.saving import saving_utils

  original = saving_utils.model_from_config

  def model_from_config(config: Any, custom_objects: Any = None) -> Any:
    if isinstance(config, dict) and "axis" in config.get("config", ()):
      name = config.get("class_name")
      found = keras.utils.get_registered_object(name, custom_objects)
      if isinstance(found, type) and issubclass(found, cls):
        arguments = {**config["config"], AXIS_COPY: config["config"]["axis"]}
        config = {**config, "config": arguments}
    return original(config, custom_objects)

  saving_utils.model_from_config = model_from_config
