"""Lets Keras read 8-bit kernels from an h5 file in either of two orders.

Keras writes a layer's trainable weights first, and reads them back by position.
Graphcore's package flags an 8-bit kernel and its metadata as trainable, so its
files have them before the bias. Ours does not, so our files have them last.
"""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Variable
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching

# The first releases of Keras 3 have no function to wrap.
_KERAS_3_WITH_SET_WEIGHTS = KERAS_3 and hasattr(
  keras_internals.module("saving.hdf5_format"), "_set_weights"
)


class AcceptsEitherOrder:
  """Marks a layer that may have an 8-bit `kernel_data`."""


@patching.wraps(
  "keras.src.saving.hdf5_format:_set_weights", when=_KERAS_3_WITH_SET_WEIGHTS
)
def reorder_f8_weights_on_keras3(
  set_weights: patching.Function,
  layer: Layer,
  weights: Sequence[Variable],
  values: Sequence[np.ndarray],
  *args: Any,
  **kwargs: Any,
) -> Any:
  """Graphcore's h5 files hold an 8-bit `Dense`'s weights in another order."""
  values = in_keras_order(layer, values)
  return set_weights(layer, weights, values, *args, **kwargs)


@patching.wraps(
  "keras.src.saving.hdf5_format:preprocess_weights_for_loading",
  when=not KERAS_3,
)
def reorder_f8_weights_on_keras2(
  preprocess: patching.Function,
  layer: Layer,
  weights: Sequence[np.ndarray],
  *args: Any,
  **kwargs: Any,
) -> Any:
  """Graphcore's h5 files hold an 8-bit `Dense`'s weights in another order."""
  return preprocess(layer, in_keras_order(layer, weights), *args, **kwargs)


def _is_byte(array: Variable | np.ndarray) -> bool:
  return bool(tf.as_dtype(array.dtype) == tf.uint8)


def in_keras_order(
  layer: Layer, values: Sequence[np.ndarray]
) -> Sequence[np.ndarray]:
  """Returns the values saved for a layer or model in the reader's order."""
  f8_layers: list[Layer] = [
    part
    for part in layer._flatten_layers()
    if isinstance(part, AcceptsEitherOrder) and hasattr(part, "kernel_data")
  ]
  if not f8_layers:
    return values
  weights = layer.trainable_weights + layer.non_trainable_weights
  expected, found = list(map(_is_byte, weights)), list(map(_is_byte, values))
  if expected == found or sorted(expected) != sorted(found):
    return values

  # The two orders differ only in where the bytes are. In Graphcore's, those of
  # trainable layers come before those of frozen ones.
  in_trainable_layers = {
    id(weight)
    for f8_layer in f8_layers
    if f8_layer.trainable
    for weight in f8_layer.weights
  }
  byte_weights = sorted(
    filter(_is_byte, weights),
    key=lambda weight: id(weight) not in in_trainable_layers,
  )
  byte_values = dict(zip(map(id, byte_weights), filter(_is_byte, values)))
  other_values = (value for value in values if not _is_byte(value))
  return [
    byte_values[id(weight)] if _is_byte(weight) else next(other_values)
    for weight in weights
  ]
