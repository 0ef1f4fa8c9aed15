"""Opens old models on Keras 3, and rewrites models in stock Keras.

On Keras 2, which opens its own files, the three functions raise ImportError.

  loading.py       Chooses a reader by what a file holds.
  keras2/          Rebuilds a model from what Keras 2 saved.
  stock/           Rewrites a model in Keras's own layers.
  model_files.py   Reads the config out of a file of any format.
  safe_configs.py  Refuses a config that would run code.
"""

from __future__ import annotations

from typing import Any

# First, for its check of TensorFlow. It also registers our layers.
import ipu_tensorflow_addons.keras  # noqa: F401
from ipu_tensorflow_addons.compat import KERAS_3

__all__ = ["load_model", "load_weights", "to_stock"]

if KERAS_3:
  from ipu_tensorflow_addons.migration.loading import load_model, load_weights
  from ipu_tensorflow_addons.migration.stock.rewriting import to_stock
else:

  def __getattr__(name: str) -> Any:
    if name in __all__:
      raise ImportError(f"`{name}` needs Keras 3, and this is Keras 2.")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
