"""Lets Keras read 8-bit kernels from an h5 file in either of two orders.

Keras writes a layer's trainable weights first, and reads them back by position.
Graphcore's package flags an 8-bit kernel and its metadata as trainable, so its
files have them before the bias. Ours does not, so our files have them last.
"""

from __future__ import annotations

import functools
from typing import Any, Sequence

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals


def _is_byte(array: Any) -> bool:
  return bool(tf.as_dtype(array.dtype) == tf.uint8)


def _in_keras_order(
  dense_class: type, layer: Any, values: Sequence[np.ndarray]
) -> Sequence[np.ndarray]:
  """Returns the values saved for a layer or model in the reader's order."""
  denses: list[Any] = [
    part
    for part in layer._flatten_layers()
    if isinstance(part, dense_class) and hasattr(part, "kernel_data")
  ]
  if not denses:
    return values
  weights = layer.trainable_weights + layer.non_trainable_weights
  expected, found = list(map(_is_byte, weights)), list(map(_is_byte, values))
  if expected == found or sorted(expected) != sorted(found):
    return values
  # The two orders differ only in where the bytes are. In Graphcore's, those of
  # trainable layers come before those of frozen ones.
  first = {id(w) for dense in denses if dense.trainable for w in dense.weights}
  byte_weights = sorted(
    filter(_is_byte, weights), key=lambda weight: id(weight) not in first
  )
  byte_values = dict(zip(map(id, byte_weights), filter(_is_byte, values)))
  others = (value for value in values if not _is_byte(value))
  return [byte_values[id(w)] if _is_byte(w) else next(others) for w in weights]


@functools.lru_cache(maxsize=None)
def accept_either(dense_class: type) -> None:
  """Patches Keras's reader, once. Only layers of this class are affected."""
  if KERAS_3:
    reader = keras_internals.module("legacy.saving.legacy_h5_format")
    original: Any = getattr(reader, "_set_weights", None)

    def set_weights(
      layer: Any, weights: Any, values: Any, *args: Any, **kwargs: Any
    ) -> Any:
      values = _in_keras_order(dense_class, layer, values)
      return original(layer, weights, values, *args, **kwargs)

    if original is not None:  # The first releases of Keras 3 lack it.
      reader._set_weights = set_weights
    return

  is_moved = int(tf.__version__.split(".")[1]) >= 11
  reader = keras_internals.module(
    "saving.legacy.hdf5_format" if is_moved else "saving.hdf5_format"
  )
  original = reader.preprocess_weights_for_loading

  def preprocess(layer: Any, weights: Any, *args: Any, **kwargs: Any) -> Any:
    weights = _in_keras_order(dense_class, layer, weights)
    return original(layer, weights, *args, **kwargs)

  reader.preprocess_weights_for_loading = preprocess
