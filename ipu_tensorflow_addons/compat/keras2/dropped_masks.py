"""Refuses Keras 2.6's weights where a mask meets a layer that may have lost it.

Graphcore's `Dropout`, norms and markers dropped a mask, and ours hand it on.
Weights do not show whose wrote them. A mask that a graph shows is refused at
the load, and one that only code makes is refused at the call.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import os
import re
import weakref
from typing import Any, Callable, Iterable, Iterator, Sequence

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.keras2 import (
  adaptation,
  changes,
  mask_paths,
  revisions,
  side_table,
)

_VARIABLE = "IPU_ADDONS_HAND_ON_MASKS"
_are_masks_right = contextvars.ContextVar("are_masks_right", default=False)


@dataclasses.dataclass
class _Watch:
  """Has the ids of a model's layers that refuse a mask, in a set they share."""

  unsure: set[int] = dataclasses.field(default_factory=set)
  model: Callable[[], Layer | None] = lambda: None

  @property
  def is_on(self) -> bool:
    """Whether the model still has the weights that are in doubt."""
    return bool(self.unsure) and _is_unsure(self.model())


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
  if names := sorted(
    layer.name
    for layer in _unsure(model, layers)
    if mask_paths.may_be_given_a_mask(layer, model)
  ):
    raise MasksInDoubtError(_doubt_of(names))


def watch(
  model: Layer, release: int, layers: Iterable[Layer] | None = None
) -> None:
  """Has the same layers refuse a mask that only a call can show.

  The model's mark records the doubt, so that copies and files have it too. The
  arguments are those of `refuse_doubt`, once the weights are loaded.
  """
  unsure = [] if _is_certain(release) else _unsure(model, layers)
  if not unsure:
    dismiss(model)
    return
  mark = changes.mark_of(model) or changes.Mark(release, False, False)
  changes.set_mark(model, mark._replace(is_unsure=True))
  _begin_watch(model, unsure)
  revisions.advance(model._flatten_layers())


def dismiss(model: Layer) -> None:
  """Takes a model's masks for those of its training, from now on."""
  for unit in changes.units(model):
    if (mark := changes.mark_of(unit)) and mark.is_unsure:
      changes.set_mark(unit, mark._replace(is_unsure=False))


def _unsure(model: Layer, layers: Iterable[Layer] | None) -> list[Layer]:
  layers = model._flatten_layers() if layers is None else layers
  return list(filter(mask_paths.is_maskless_for_graphcore, layers))


def _is_unsure(model: Layer | None) -> bool:
  mark = changes.mark_of(model)
  return bool(mark and mark.is_unsure)


def _begin_watch(model: Layer, unsure: Sequence[Layer]) -> None:
  ids = set(map(id, unsure))
  for part in model._flatten_layers():
    if part is model or id(part) in ids or mask_paths.has_only_our_masks(part):
      watched = _watches.setdefault(part, _Watch())
      watched.unsure, watched.model = ids, weakref.ref(model)


@patching.wraps("keras.layers.Layer.__call__", when=KERAS_3)
def refuse_masks_in_doubt(
  call: patching.Function, layer: Layer, /, *args: Any, **kwargs: Any
) -> Nest:
  """A user's code may give a layer a mask that Keras 2.6 never got past it."""
  if _is_unsure(layer) and not _watches.get(layer):  # Its mark has been copied.
    _begin_watch(layer, _unsure(layer, None))
  watched = _watches.get(layer)
  if not (watched and watched.is_on) or _is_certain(changes.SDK_RELEASE):
    return call(layer, *args, **kwargs)
  if id(layer) in watched.unsure and mask_paths.has_a_mask((args, kwargs)):
    # AutoGraph would give an error of ours another type.
    raise ValueError(_doubt_of([layer.name]))
  outputs = call(layer, *args, **kwargs)
  if mask_paths.has_only_our_masks(layer) and mask_paths.has_a_mask(outputs):
    watched.unsure.clear()
  return outputs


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
