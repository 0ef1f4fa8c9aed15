"""Hands the marks of Keras 2's layers on to the copies of a model.

A copy must compute as its original does, and its weights must say so too.
"""

from __future__ import annotations

import importlib
import itertools
from typing import Any, Iterator

from ipu_tensorflow_addons._typing import Layer, Model
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import changes


@patching.wraps("keras.src.engine.functional:Functional.__init__", when=KERAS_3)
def mark_layers_from_configs(
  init: patching.Function, model: Model, /, *args: Any, **kwargs: Any
) -> None:
  """A config holds Keras 2's classes and activations, but not their marks."""
  init(model, *args, **kwargs)
  for unit in changes.units(model):
    changes.set_mark(unit, changes.mark_of(unit) or changes.evident_mark(unit))


@patching.wraps("keras.layers.Pipeline.from_config", when=changes.HAS_PIPELINE)
def copy_hard_sigmoids(
  from_config: patching.Function, *args: Any, **kwargs: Any
) -> Layer:
  """Nor does it show that Keras 2's `hard_sigmoid` leaves `training` alone."""
  pipeline = from_config(*args, **kwargs)
  is_activation = changes.is_hard_sigmoid(pipeline)
  return changes.as_an_activation(pipeline) if is_activation else pipeline


# These are behind `clone_model`, which a program may have imported already.
@patching.wraps(
  "keras.src.models.cloning:_clone_functional_model",
  "keras.src.models.cloning:_clone_sequential_model",
  when=KERAS_3,
)
def mark_clones(
  clone_model: patching.Function, model: Model, *args: Any, **kwargs: Any
) -> Model:
  """A user's class would make Keras 3's layers in a clone of an old model."""
  clone = clone_model(model, *args, **kwargs)
  if any(changes.marks_in(model)):
    for original, copy in _pairs(model, clone):
      if mark := changes.mark_of(original):
        changes.set_mark(copy, mark)
  return clone


@patching.changes("keras.models.clone_model", when=KERAS_3)
def mark_clones_of_subclasses() -> None:
  """It copies a subclassed model by itself, through the model's config."""
  for name in ("keras.models", "tensorflow.keras.models"):
    module = importlib.import_module(name)
    patching.wrap(module, "clone_model", mark_clones.function)


def _pairs(
  original: Layer, copy: Layer | None
) -> Iterator[tuple[Layer, Layer]]:
  """Yields each layer with its copy, which has its name or else its place."""
  if copy is None or type(copy).__name__ != type(original).__name__:
    return
  yield original, copy
  by_name = {part.name: part for part in copy._layers}
  places = itertools.chain(copy._layers, itertools.repeat(None))
  for part, in_its_place in zip(original._layers, places):
    yield from _pairs(part, by_name.get(part.name, in_its_place))
