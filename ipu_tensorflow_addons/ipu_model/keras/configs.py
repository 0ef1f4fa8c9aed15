"""Keeps a model's IPU options in its config, and so in its saved files.

They go in the first layer's entry, where Keras ignores keys that it does not
know. So stock Keras loads these files too.
"""

from __future__ import annotations

import copy
from typing import Any, Callable, Sequence

from tensorflow import keras

from ipu_tensorflow_addons._typing import Config, Layer, Model
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.ipu_model.keras import (
  call_graph,
  optimizer_v2_wrapper,
  settings,
)

_KEY = "ipu_options"


@patching.wraps(
  "keras.src.engine.functional:Functional.get_config",
  "keras.Sequential.get_config",
)
def save_options(get_config: Callable[..., Config], model: Model) -> Config:
  """IPU Keras saves a model's stages and options with it."""
  config = get_config(model)
  options = settings.of(model)
  if options and config.get("layers"):
    saved = options.to_config()
    if saved["stages"] is None:  # Scopes leave no other trace in a config.
      saved["stages"] = call_graph.stages_of(call_graph.calls_of(model))
    config["layers"][0] = {**config["layers"][0], _KEY: copy.deepcopy(saved)}
  return config


@patching.changes(
  "keras.Model.from_config",
  "keras.src.engine.functional:Functional.from_config",
  "keras.Sequential.from_config",
)
def load_options() -> None:
  """IPU Keras gives a loaded model the stages and options that it had."""
  for cls in (keras.Model, keras_internals.Functional, keras.Sequential):
    if "from_config" in vars(cls):
      patching.wrap(cls, "from_config", _from_config_with_options)


def _from_config_with_options(
  from_config: Callable[..., Model],
  cls: type,
  config: Config,
  *args: Any,
  **kwargs: Any,
) -> Model:
  saved = _saved_options(config)  # Keras may take the layers out of the config.
  model = from_config(cls, config, *args, **kwargs)
  _restore(model, saved)
  return model


@patching.wraps(
  "keras.src.saving.saved_model.load:KerasObjectLoader._reconstruct_model",
  when=not KERAS_3,
)
def load_options_from_saved_model(
  reconstruct: Callable[..., None],
  loader: Any,
  node_id: int,
  model: Model,
  layers: Sequence[Layer],
) -> None:
  """Keras 2 rebuilds a SavedModel without calling `from_config`."""
  reconstruct(loader, node_id, model, layers)
  json_utils = keras_internals.module("saving.saved_model.json_utils")
  metadata = json_utils.decode(loader._metadata[node_id].metadata)
  _restore(model, _saved_options(metadata["config"]))


@patching.wraps(
  "ipu_tensorflow_addons.ipu_model.keras2.saving.read_keras_2_model",
  when=KERAS_3,
)
def load_options_from_keras_2(read: patching.Function, *args: Any) -> Any:
  """A model that Keras 2 saved is rebuilt without calling `from_config`."""
  loaded = read(*args)
  for part in loaded.model._flatten_layers():
    if id(part) in loaded.builder.orders:
      _restore(part, _saved_options(loaded.builder.configs[id(part)]))
  return loaded


def _saved_options(config: Config) -> Config | None:
  layers = config.get("layers") if isinstance(config, dict) else None
  return layers[0].get(_KEY) if layers else None


def _restore(model: Model, saved: Config | None) -> None:
  options = settings.of(model)
  if saved and options:
    options.load_config(copy.deepcopy(saved))


@patching.wraps("keras.Model.save")
def refuse_wrapped_optimizers(
  save: Callable[..., None], model: Model, *args: Any, **kwargs: Any
) -> None:
  """A wrapper's config holds a class, on which Keras would fail obscurely."""
  optimizer: Any = getattr(model, "optimizer", None)
  is_included = args[2] if args[2:] else kwargs.get("include_optimizer", True)
  is_wrapper = isinstance(optimizer, optimizer_v2_wrapper._OptimizerV2Wrapper)
  config = optimizer.get_config() if is_wrapper and is_included else {}
  if "inner_optimizer_type" in config:
    raise TypeError(
      f"A model cannot be saved with its {type(optimizer).__name__}, whose "
      "config holds a class. Use save_weights, or include_optimizer=False."
    )
  save(model, *args, **kwargs)
