"""Copies Keras's own layers, unless they hold code that is not Keras's."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat.keras2 import masked_layers
from ipu_tensorflow_addons.migration import safe_configs
from ipu_tensorflow_addons.migration.stock.calls import NoStockEqual, Rewrite


def copy(rewrite: Rewrite) -> Layer:
  """Returns a new layer like the old one, whose weights will be the same."""
  old = rewrite.layer
  config = _config_to_copy(old)

  def from_config(name: str, **_: Any) -> Layer:
    return masked_layers.stock_class(old).from_config({**config, "name": name})

  return rewrite.stock(from_config, *old.weights)


def is_stock(layer: Layer) -> bool:
  try:
    require_stock(layer)
  except NoStockEqual:
    return False
  return True


def require_stock(layer: Layer, config: Any = None) -> None:
  """Refuses a layer that needs our code or the user's, to run or to load."""
  for part in layer._flatten_layers():
    cls = type(part)
    if part is layer or isinstance(part, keras.layers.Softmax):
      cls = masked_layers.stock_class(part)  # A copy makes these anew.
    if not cls.__module__.startswith("keras."):
      raise NoStockEqual(f"Keras has no {type(part).__name__}.")
  entry = {
    "class_name": type(layer).__name__,
    "config": config or layer.get_config(),
  }
  try:
    safe_configs.screened(keras.saving.serialize_keras_object(entry))
  except safe_configs.Unsafe as reason:
    raise NoStockEqual(f"It needs code of yours, since {reason}.") from None


def _config_to_copy(layer: Layer) -> dict[str, Any]:
  """Returns a stock layer's config, without any initializer of the user's."""
  if not masked_layers.stock_class(layer).__module__.startswith("keras."):
    require_stock(layer)
  config = {
    key: value
    for key, value in layer.get_config().items()
    if not (
      key.endswith("_initializer")
      and isinstance(value, dict)
      and not str(value.get("module")).startswith("keras")
    )
  }
  if "<lambda>" in (getattr(x, "__name__", "") for x in vars(layer).values()):
    raise NoStockEqual("It needs code of yours, since it holds a lambda.")
  require_stock(layer, config)
  return config


def copy_state(rewrite: Rewrite) -> None:
  """Copies what a layer holds besides its weights."""
  if "" not in rewrite.made:
    return
  old, new = rewrite.layer, rewrite.made[""]
  if getattr(old, "stateful", False):
    for target, state in zip(
      tf.nest.flatten(new.states or []), tf.nest.flatten(old.states)
    ):
      target.assign(state)
  if hasattr(new, "set_vocabulary"):
    weights = (
      old.idf_weights if getattr(old, "output_mode", "") == "tf_idf" else None
    )
    new.set_vocabulary(old.get_vocabulary(), weights)
  elif hasattr(new, "finalize_state"):
    new.finalize_state()
