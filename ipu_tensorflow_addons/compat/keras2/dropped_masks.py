"""Finds the layers of ours that hand on a mask where Graphcore's dropped it."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import os
import re
from typing import Any, Iterable, Iterator, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import (
  adaptation,
  calls,
  changes,
  masked_layers,
  revisions,
  side_table,
)
from ipu_tensorflow_addons.compat.layer import mask_of

# Graphcore's classes of these names hand no mask on. Ours do.
_MASKLESS_FOR_GRAPHCORE = (
  "AssumeEqualAcrossReplicas",
  "Dropout",
  "GroupNormalization",
  "RecomputationCheckpoint",
)
# Its classes of these names refuse a mask, or make none.
_NEVER_MASKED_FOR_GRAPHCORE = (
  "EffectiveTransformer",
  "Embedding",
  "RecurrentLayer",
)

_VARIABLE = "IPU_ADDONS_HAND_ON_MASKS"
_are_masks_right = contextvars.ContextVar("are_masks_right", default=False)


@dataclasses.dataclass
class _Watch:
  """Has the ids of a model's layers that refuse a mask, in a set they share."""

  unsure: set[int] = dataclasses.field(default_factory=set)


_watches: side_table.SideTable[_Watch] = side_table.SideTable()


class MasksInDoubtError(ValueError):
  """Some weights may have been trained without masks that their model has."""

  def advising(self, way: str) -> str:
    """Returns the message, with another way to say that the masks are right."""
    return str(self).replace(f"set {_VARIABLE}=1", way)


def doubt_in(error: Exception) -> MasksInDoubtError | None:
  """Returns any doubt that a call raised, without what Keras has added."""
  pattern = f"{adaptation.TRAINED_BY_KERAS_2}.*{_VARIABLE}=1."
  match = re.search(pattern, str(error))
  return MasksInDoubtError(match[0]) if match else None


@contextlib.contextmanager
def vouched_for() -> Iterator[None]:
  """Has `refuse_doubt` take a model's masks for those of its training."""
  token = _are_masks_right.set(True)
  try:
    yield
  finally:
    _are_masks_right.reset(token)


def refuse_doubt(
  model: Layer, release: int, layers: Iterable[Layer] | None = None
) -> None:
  """Checks that a file of Keras 2's weights can have only one meaning here.

  Weights do not show whether Graphcore's layers wrote them, or ours.

  Args:
    model: What is about to load them.
    release: The minor release of Keras 2 that trained them.
    layers: Those of its layers that may have been either's. By default, all.

  Raises:
    MasksInDoubtError: A mask may reach a layer in which the two differ.
  """
  if _is_certain(release):
    return
  parts = changes.units(model)
  unsure = filter(
    is_maskless_for_graphcore, parts if layers is None else layers
  )
  if names := sorted(x.name for x in unsure if _may_be_given_a_mask(x, parts)):
    raise MasksInDoubtError(_doubt_of(names))


def watch(
  model: Layer, release: int, layers: Iterable[Layer] | None = None
) -> None:
  """Has the same layers refuse a mask that only a call can show.

  The arguments are those of `refuse_doubt`, once the weights are loaded.
  """
  parts = list(model._flatten_layers())
  unsure = filter(
    is_maskless_for_graphcore, parts if layers is None else layers
  )
  ids = set() if _is_certain(release) else set(map(id, unsure))
  for part in parts:
    if id(part) in ids or _has_only_our_masks(part) or _watches.get(part):
      _watches.setdefault(part, _Watch()).unsure = ids
  if ids:
    revisions.advance(parts)


@patching.wraps("keras.layers.Layer.__call__", when=KERAS_3)
def refuse_masks_in_doubt(
  call: patching.Function, layer: Layer, /, *args: Any, **kwargs: Any
) -> Nest:
  """A user's code may give a layer a mask that Keras 2.6 never got past it."""
  watched = _watches.get(layer)
  if not (watched and watched.unsure) or _is_certain(changes.SDK_RELEASE):
    return call(layer, *args, **kwargs)
  if id(layer) in watched.unsure and _has_a_mask((args, kwargs)):
    # AutoGraph would give an error of ours another type.
    raise ValueError(_doubt_of([layer.name]))
  outputs = call(layer, *args, **kwargs)
  if _has_only_our_masks(layer) and _has_a_mask(outputs):
    watched.unsure.clear()
  return outputs


def is_maskless_for_graphcore(layer: Layer) -> bool:
  """Returns whether Graphcore's version of a layer of ours dropped masks."""
  return _is_one_of_ours(layer, _MASKLESS_FOR_GRAPHCORE)


def may_make_masks(layer: Layer) -> bool:
  """Returns whether a layer has a stock source of masks, or the user's rule."""
  return _holds_a_stock_mask_source(layer) or not all(
    type(x).compute_mask.__module__.startswith(calls.LIBRARIES)
    for x in layer._flatten_layers()
  )


def _has_only_our_masks(layer: Layer) -> bool:
  """Returns whether a mask from a layer shows that the weights are ours."""
  return _is_one_of_ours(layer, _NEVER_MASKED_FOR_GRAPHCORE)


def _is_one_of_ours(layer: Layer, names: Sequence[str]) -> bool:
  return any(
    cls.__name__ in names
    and cls.__module__.startswith("ipu_tensorflow_addons.keras.")
    for cls in type(layer).__mro__
  )


def _is_certain(release: int) -> bool:
  is_vouched_for = _are_masks_right.get() or os.environ.get(_VARIABLE) == "1"
  return is_vouched_for or release > changes.SDK_RELEASE


def _doubt_of(names: Sequence[str]) -> str:
  return (
    f"{adaptation.TRAINED_BY_KERAS_2}, and they do not show whether a mask "
    f"got past {adaptation.listed(names)}. Graphcore's layers dropped it, "
    "and ours hand it on. If they were Graphcore's, put a ZeroPadding1D(0) "
    "before each, which drops it. If the model's masks are right, "
    f"set {_VARIABLE}=1."
  )


def _has_a_mask(values: Nest) -> bool:
  return any(mask_of(x, None) is not None for x in tf.nest.flatten(values))


def _holds_a_stock_mask_source(layer: Layer) -> bool:
  return any(
    isinstance(x, keras.layers.Masking)
    or (isinstance(x, keras.layers.Embedding) and x.mask_zero)
    for x in layer._flatten_layers()
  )


def _starts_a_mask(layer: Layer, node: Any) -> bool:
  """Returns whether a call in a graph makes a mask, or has one passed to it."""
  if _has_a_mask(node.input_tensors) or any(
    map(_has_only_our_masks, layer._flatten_layers())
  ):
    return False
  passed = tf.nest.flatten(node.arguments.kwargs.get("mask"))
  return _has_a_mask(node.output_tensors) or any(x is not None for x in passed)


def _may_be_given_a_mask(layer: Layer, parts: Sequence[Layer]) -> bool:
  """Returns whether a model may give a layer a mask, as far as its graph shows.

  Args:
    layer: One of the parts.
    parts: The model's units, of which it is itself the first.
  """
  has_source = _holds_a_stock_mask_source(parts[0])
  if not layer._inbound_nodes:
    # Some code calls it, so it may get any mask that its caller has.
    holders = [x for x in parts[1:] if any(y is layer for y in x._layers)]
    return has_source and (
      not holders
      or any(map(_holds_a_stock_mask_source, holders))
      or any(_may_be_given_a_mask(x, parts) for x in holders)
    )
  own_inputs = set(map(id, getattr(parts[0], "inputs", None) or ()))
  pending, seen = list(layer._inbound_nodes), set()
  while pending:
    for x in pending.pop().input_tensors:
      source, index, _ = x._keras_history
      is_layer = isinstance(source, keras.layers.Layer)
      if id(x) in seen or id(x) in own_inputs or not is_layer:
        continue
      seen.add(id(x))
      if len(x.shape) < 3 and not _has_a_mask(x):  # Its steps have been pooled.
        continue
      node = source._inbound_nodes[index]
      is_edge = isinstance(source, (keras.Model, keras.layers.InputLayer))
      if (
        (is_edge and has_source)
        or _holds_a_stock_mask_source(source)
        or _starts_a_mask(source, node)
      ):
        return True
      # Some hand a mask on only once they have taken Keras 2's weights.
      if source.supports_masking or masked_layers.subclass_for(
        source.__class__
      ):
        pending.append(node)
  return False
