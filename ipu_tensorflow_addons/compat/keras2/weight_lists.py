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
  side_table,
)


class _Record:
  """What the weights mean, of a model that has some of Keras 2's layers.

  Attributes:
    count: How many weights there are.
    kinds: The class of each of the model's units, by name.
    marks: The mark of each.
    is_mixed: Whether any computes as only Keras 3's layers do.
    mark: The first mark.
  """

  def __init__(self, model: Layer, count: int) -> None:
    units = _units(model)
    self.count = count
    self.kinds, self.marks = _kinds(units), list(map(changes.mark_of, units))
    self.mark = next(filter(None, self.marks))
    self.is_mixed = any(
      not changes.mark_of(unit) and changes.would_change(unit, self.mark)
      for unit in units
    )


class _WithNoArrays(List[Any]):
  """A list that can have a record itself, which a plain one cannot."""

  def __reduce__(self) -> tuple[Any, ...]:
    return list, (list(self),)  # So that a pickle does not need this package.


# These go by the arrays, which programs move from list to list. Libraries for
# nests take a subclass of `list` for a leaf.
_records: side_table.SideTable[_Record] = side_table.SideTable()


@patching.wraps("keras.layers.Layer.get_weights", when=KERAS_3)
def mark_lists_of_weights(
  get_weights: patching.Function, model: Layer
) -> list[np.ndarray]:
  """A list of weights records which of its layers compute as Keras 2's."""
  weights = get_weights(model)
  if any(changes.marks_in(model)):
    record = _Record(model, len(weights))
    arrays = [x for x in weights if isinstance(x, np.ndarray)]
    weights = weights if arrays else _WithNoArrays(weights)
    for owner in arrays or [weights]:
      _records.setdefault(owner, record)
  return weights


@patching.wraps("keras.layers.Layer.set_weights", when=KERAS_3)
def follow_lists_of_weights(
  set_weights: patching.Function, model: Layer, /, weights: Sequence[np.ndarray]
) -> None:
  """A model that is given such a list computes as the list's own did."""
  record = _record_of(weights)
  if record is None:
    set_weights(model, weights)
  elif _kinds(units := _units(model)) == record.kinds:
    set_weights(model, weights)
    for unit, mark in zip(units, record.marks):
      changes.set_mark(unit, mark)
  elif record.is_mixed:
    raise ValueError(
      "Keras 2 trained some of these weights and Keras 3 others, and "
      f"{model.name} has other layers than their model, so it is unclear which "
      "should compute as Keras 2's. Copy the weights one layer at a time."
    )
  else:
    with adaptation.loading(model, record.mark.release):
      set_weights(model, weights)


def _record_of(weights: Sequence[np.ndarray]) -> _Record | None:
  """Returns the record of a whole model's weights, even if some are edited."""
  records = filter(None, map(_records.get, (weights, *weights)))
  return next((x for x in records if x.count == len(weights)), None)


def _units(model: Layer) -> list[Layer]:
  inputs = keras.layers.InputLayer
  return [x for x in changes.units(model) if not isinstance(x, inputs)]


def _kinds(units: Sequence[Layer]) -> list[str]:
  """Names the classes, since a changed layer's subclass keeps the name."""
  return [type(unit).__name__ for unit in units]
