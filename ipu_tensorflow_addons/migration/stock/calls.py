"""What a rule is given: one of our layers, and a way to make stock ones."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Mapping

import keras
import numpy as np

from ipu_tensorflow_addons._typing import Layer, Variable


class NoStockEqual(ValueError):
  """Keras's own layers cannot do what a layer does. The message says why."""


@dataclasses.dataclass(frozen=True)
class Source:
  """Where a new weight's values come from: an old one, perhaps rearranged."""

  weight: Variable
  arrange: Callable[[np.ndarray], np.ndarray] = np.asarray


@dataclasses.dataclass
class Rewrite:
  """The stock layers that take the place of one layer, in all its calls.

  Attributes:
    layer: The old layer.
    name_for: Returns a name like the one given that no other new layer has.
    made: The new layers, by their parts in the rule.
    sources: For each new layer, the source of each of its weights.
    notes: What a user should know of the difference.
  """

  layer: Layer
  name_for: Callable[[str], str]
  made: dict[str, Layer] = dataclasses.field(default_factory=dict)
  sources: dict[str, list[Source]] = dataclasses.field(default_factory=dict)
  notes: dict[str, None] = dataclasses.field(default_factory=dict)

  def stock(
    self,
    cls: Callable[..., Layer],
    *sources: Source | Variable | None,
    part: str = "",
    **arguments: Any,
  ) -> Layer:
    """Returns a new layer, or the one that an earlier call made for this part.

    Args:
      cls: Its class.
      *sources: One for each of its weights, in order. None is left out.
      part: Tells it from the rule's other layers, and ends its name.
      **arguments: For the class. The base arguments default to the old layer's.
    """
    if part not in self.made:
      name = f"{self.layer.name}_{part}" if part else self.layer.name
      base = {
        "dtype": self.layer.dtype_policy.name,
        "trainable": self.layer.trainable,
      }
      self.made[part] = cls(
        **{**base, **arguments, "name": self.name_for(name)}
      )
      self.sources[part] = [
        source if isinstance(source, Source) else Source(source)
        for source in sources
        if source is not None
      ]
    return self.made[part]

  def note(self, text: str) -> None:
    self.notes[text] = None


def settings(layer: Layer, *names: str) -> Mapping[str, Any]:
  """Returns some of a layer's attributes, as arguments for a stock layer."""
  return {name: getattr(layer, name) for name in names}


def penalties(layer: Layer, *weights: str) -> Mapping[str, Any]:
  """Returns a layer's regularizers and constraints, as arguments."""
  names = [
    f"{w}_{role}" for w in weights for role in ("regularizer", "constraint")
  ]
  found = {
    name: getattr(layer, name, None)
    for name in (*names, "activity_regularizer")
  }
  return {name: value for name, value in found.items() if value is not None}


def as_dtype(x: keras.KerasTensor, dtype: str) -> keras.KerasTensor:
  return x if x.dtype == dtype else keras.ops.cast(x, dtype)
