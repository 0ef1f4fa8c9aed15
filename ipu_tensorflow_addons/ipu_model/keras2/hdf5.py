"""Makes up for what Keras 3 lacks in handling Keras 2's HDF5 format."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import h5py
import keras

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.compat.keras2 import marks

_format = keras_internals.module("saving.hdf5_format")


def write_weights(model: keras.Model, path: str) -> None:
  """Writes weights as Keras 2 does: by layer, and without the optimizer's."""
  groups = {
    layer.name: _format._legacy_weights(layer) for layer in model.layers
  }
  layer_names = list(groups)
  groups["top_level_model_weights"] = [
    *model._trainable_variables,
    *model._non_trainable_variables,
  ]
  with h5py.File(path, "w") as file:
    file.attrs.update(backend="tensorflow", keras_version=keras.__version__)
    _write_names(file, "layer_names", layer_names)
    for group_name, weights in groups.items():
      group = file.create_group(group_name)
      # Keras's own writer fails if two weights have one path.
      names = [f"{weight.path}:{index}" for index, weight in enumerate(weights)]
      _write_names(group, "weight_names", names)
      for name, weight in zip(names, weights):
        group[name] = weight.numpy()
    marks.write_to_h5(file, model)


def _write_names(group: h5py.Group, attribute: str, names: list[str]) -> None:
  encoded = [name.encode() for name in names]
  _format.save_attributes_to_hdf5_group(group, attribute, encoded)


def read_layer_names(path: Path) -> list[str]:
  """Returns the layers' names in a file of a model or of weights, if any."""
  with h5py.File(path, "r") as file:
    group = file if "layer_names" in file.attrs else file.get("model_weights")
    if group is None:
      return []
    return _format.load_attributes_from_hdf5_group(group, "layer_names")


class _ConfigKeepingAxis(dict):
  """A layer's config, from which Keras's reader cannot take the `axis`."""

  def pop(self, key: str, *default: Any) -> Any:
    return None if key == "axis" else super().pop(key, *default)


@patching.wraps(
  "keras.src.legacy.saving.saving_utils:model_from_config", when=KERAS_3
)
def keep_every_axis(
  model_from_config: patching.Function,
  config: _typing.Config,
  custom_objects: dict[str, Any] | None = None,
) -> keras.Layer:
  """Keras 3 drops an `axis` with several entries, and uses the default."""
  arguments = config.get("config") if isinstance(config, dict) else None
  axis = arguments.get("axis") if isinstance(arguments, dict) else None
  if isinstance(axis, (list, tuple)) and len(axis) > 1:
    config = {**config, "config": _ConfigKeepingAxis(config["config"])}
  return model_from_config(config, custom_objects)
