"""Mends a fault in how Keras 3 reads h5 files, for our classes alone."""

from __future__ import annotations

from typing import Any

from tensorflow import keras

from ipu_tensorflow_addons._typing import Config, Layer
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.saving import graphcore_configs

# Stored configs may hold this key, so it can never change.
AXIS_COPY = "axes"


class NeedsAxisCopy:
  """Marks a layer whose `from_config` takes `AXIS_COPY` in place of `axis`."""


@patching.wraps(
  "keras.src.legacy.saving.saving_utils:model_from_config", when=KERAS_3
)
def keep_several_axes(
  model_from_config: patching.Function,
  config: Config,
  custom_objects: dict[str, Any] | None = None,
) -> Layer:
  """The h5 reader drops a `LayerNormalization`'s `axis` if it has several.

  The layer would then refuse its weights or, if it has none, silently normalize
  over the last axis alone. So its config gets a copy under another key.
  """
  if isinstance(config, dict) and "axis" in config.get("config", ()):
    name = config.get("class_name")
    cls = keras.utils.get_registered_object(
      name, custom_objects
    ) or graphcore_configs.class_of(str(name), config["config"])
    if isinstance(cls, type) and issubclass(cls, NeedsAxisCopy):
      arguments = {**config["config"], AXIS_COPY: config["config"]["axis"]}
      config = {**config, "config": arguments}
  return model_from_config(config, custom_objects)
