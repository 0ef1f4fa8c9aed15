"""Has `new.set_weights(old.get_weights())` hand on the meaning of weights."""

from __future__ import annotations

from typing import Any, List, Sequence

import numpy as np
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import (
  adaptation,
  changes,
  masked_layers,
)


class _MarkedWeights(List[np.ndarray]):
  """The weights of a model that has some of Keras 2's layers.

  Attributes:
    kinds: The class of each of the model's units.
    marks: The mark of each.
    is_mixed: Whether any computes as only Keras 3's layers do.
    mark: The first mark.
  """

  def __init__(self, weights: Sequence[np.ndarray], model: Layer) -> None:
    super().__init__(weights)
    units = _units(model)
    self.kinds, self.marks = _kinds(units), list(map(changes.mark_of, units))
    self.mark = next(filter(None, self.marks))
    self.is_mixed = any(
      not changes.mark_of(unit) and changes.would_change(unit, self.mark)
      for unit in units
    )

  def __reduce__(self) -> tuple[Any, ...]:
    return list, (list(self),)  # So that a pickle does not need this package.


@patching.wraps("keras.layers.Layer.get_weights", when=KERAS_3)
def mark_lists_of_weights(
  get_weights: patching.Function, model: Layer
) -> list[np.ndarray]:
  """A list of weights records which of its layers compute as Keras 2's."""
  weights = get_weights(model)
  is_marked = any(changes.marks_in(model))
  return _MarkedWeights(weights, model) if is_marked else weights


@patching.wraps("keras.layers.Layer.set_weights", when=KERAS_3)
def follow_lists_of_weights(
  set_weights: patching.Function, model: Layer, /, weights: Sequence[np.ndarray]
) -> None:
  """A model that is given such a list computes as the list's own did."""
  if not isinstance(weights, _MarkedWeights):
    set_weights(model, weights)
  elif _kinds(units := _units(model)) == weights.kinds:
    set_weights(model, weights)
    for unit, mark in zip(units, weights.marks):
      changes.set_mark(unit, mark)
  elif weights.is_mixed:
    raise ValueError(
      "Keras 2 trained some of these weights and Keras 3 others, and "
      f"{model.name} has other layers than their model, so it is unclear which "
      "should compute as Keras 2's. Copy the weights one layer at a time."
    )
  else:
    with adaptation.loading(model, weights.mark.release):
      set_weights(model, weights)


def _units(model: Layer) -> list[Layer]:
  inputs = keras.layers.InputLayer
  return [x for x in changes.units(model) if not isinstance(x, inputs)]


def _kinds(units: Sequence[Layer]) -> list[type]:
  return list(map(masked_layers.stock_class, units))
