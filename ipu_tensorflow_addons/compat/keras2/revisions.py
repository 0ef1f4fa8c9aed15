"""Outdates the traces that have called a layer, when the layer is changed."""

from __future__ import annotations

import weakref
from typing import Any, Iterable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat import KERAS_3, patching, traces


class _Revision:
  """Counts the changes to a layer. A trace holds this, so the layer can die."""

  count = 0

  def read(self) -> int:
    return self.count


_revisions: weakref.WeakKeyDictionary[Layer, _Revision] = (
  weakref.WeakKeyDictionary()
)


def advance(layers: Iterable[Layer]) -> None:
  """Notes that some layers now compute otherwise."""
  traces.outdate_unwatched()
  for layer in layers:
    if layer in _revisions:
      _revisions[layer].count += 1


@patching.wraps("keras.layers.Layer.__call__", when=KERAS_3)
def note_traced_layers(
  call: patching.Function, layer: Layer, /, *args: Any, **kwargs: Any
) -> Nest:
  """Weights from Keras 2 may change a layer that a function has traced."""
  if tf.inside_function():
    traces.assume(
      _revisions.setdefault(layer, _Revision()).read,
      "its layers, which have taken the weights of another Keras",
    )
  return call(layer, *args, **kwargs)
