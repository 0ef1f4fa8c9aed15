"""Outdates the traces that have called a layer, when the layer is changed."""

from __future__ import annotations

from typing import Any, Iterable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat import KERAS_3, patching, tf_internals, traces
from ipu_tensorflow_addons.compat.keras2 import side_table


class _Revision:
  """Counts the changes to a layer. A trace holds this, so the layer can die."""

  count = 0

  def read(self) -> int:
    return self.count


_revisions: side_table.SideTable[_Revision] = side_table.SideTable()


def note_use(layer: Layer) -> None:
  """Has any function that is being traced last only until a layer changes."""
  if tf.inside_function():
    traces.assume(
      _revisions.setdefault(layer, _Revision()).read,
      "its layers, which have taken the weights of another Keras",
    )


def advance(layers: Iterable[Layer]) -> None:
  """Notes that some layers now compute otherwise."""
  traces.outdate_unwatched()
  for layer in layers:
    if revision := _revisions.get(layer):
      revision.count += 1
    _forget_own_traces(layer)


def _forget_own_traces(layer: Layer) -> None:
  """Drops the traces of a layer's methods, which begin inside its call."""
  function = tf_internals.def_function.Function
  for owner in (layer, *type(layer).__mro__):
    for value in list(vars(owner).values()):
      if isinstance(value, function):
        # A layer has a function of its own for each such method.
        is_method = isinstance(owner, type)
        traces.forget(value.__get__(layer, owner) if is_method else value)


@patching.wraps("keras.layers.Layer.__call__", when=KERAS_3)
def note_traced_layers(
  call: patching.Function, layer: Layer, /, *args: Any, **kwargs: Any
) -> Nest:
  """Weights from Keras 2 may change a layer that a function has traced."""
  note_use(layer)
  return call(layer, *args, **kwargs)
