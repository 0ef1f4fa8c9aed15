"""Tells Graphcore's classes from Keras's in a saved config.

Graphcore's package saves each class under its bare name. Some of those names
are Keras's too, so the keys of the config must decide.
"""

from __future__ import annotations

from typing import Any

from tensorflow import keras

from ipu_tensorflow_addons._typing import Config
from ipu_tensorflow_addons.compat import KERAS_3, patching, serialization

# For a name that both have, the key that only Graphcore's class saves. None of
# these classes saves the name and the dtype, which each of Keras's does.
_OWN_KEYS = {
  "Dropout": "ref",
  "Embedding": "serialization_factor",
  "GroupNormalization": "channels_axis",
  "LayerNormalization": None,
}
_BASE_KEYS = ("name", "dtype")


def class_of(class_name: str, arguments: Config) -> Any:
  """Returns our class for a config that Graphcore's wrote, or else None.

  Its `Dense` saves what Keras's does, so only its inputs can tell.

  Raises:
    ValueError: The config could be that of either class.
  """
  name = serialization.registered_name(class_name)
  ours = keras.utils.get_custom_objects().get(name)
  if class_name not in _OWN_KEYS:
    return None if class_name == "Dense" else ours
  own_key = _OWN_KEYS[class_name]
  base_keys = [key for key in _BASE_KEYS if key in arguments]
  if own_key in arguments or not (own_key or base_keys):
    return ours
  if len(base_keys) == len(_BASE_KEYS):
    return None
  raise ValueError(
    f"Cannot tell whether a {class_name} with the arguments "
    f"{sorted(arguments)} is Graphcore's or Keras's. Name the class in "
    "`custom_objects`, or build the model in code."
  )


@patching.wraps(
  "keras.src.legacy.saving.serialization:"
  "class_and_config_for_serialized_keras_object",
  when=KERAS_3,
)
def load_graphcores_classes(
  class_and_config: patching.Function,
  config: Config,
  module_objects: dict[str, Any] | None = None,
  custom_objects: dict[str, Any] | None = None,
  *args: Any,
  **kwargs: Any,
) -> Any:
  """An h5 file from Graphcore's package has bare names for our classes."""
  if isinstance(config, dict) and isinstance(config.get("config"), dict):
    name = str(config.get("class_name"))
    is_given = keras.utils.get_registered_object(name, custom_objects)
    if not is_given and class_of(name, config["config"]):
      config = {**config, "class_name": serialization.registered_name(name)}
  return class_and_config(
    config, module_objects, custom_objects, *args, **kwargs
  )
