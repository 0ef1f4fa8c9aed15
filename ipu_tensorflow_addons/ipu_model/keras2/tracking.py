"""Shows TensorFlow a Keras 3 layer's parts, as Keras 2 does."""

from __future__ import annotations

from typing import Any

import keras

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.checkpoints import layer_parts


@patching.wraps("keras.layers.Layer._trackable_children", when=KERAS_3)
def show_every_part_to_checkpoints(
  trackable_children: patching.Function,
  layer: keras.Layer,
  save_type: str = "checkpoint",
  **options: Any,
) -> dict[str, Any]:
  """Keras 2's checkpoints hold every weight, and the layers in containers."""
  shown = trackable_children(layer, save_type, **options)
  if save_type != "checkpoint":
    return shown
  return layer_parts.children(layer, shown)
