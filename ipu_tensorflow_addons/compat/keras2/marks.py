"""Saves which layers compute as Keras 2's, so that weights keep their meaning.

Keras's own loaders pass over these entries. A TensorFlow checkpoint has its
marks from `changes.set_mark`.
"""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import json
import posixpath
import re
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

import h5py
import numpy as np
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model
from ipu_tensorflow_addons.compat import KERAS_3, patching, serialization
from ipu_tensorflow_addons.compat.keras2 import (
  adaptation,
  changes,
  dropped_masks,
)
from ipu_tensorflow_addons.compat.keras2.changes import Mark

# Whether to load as Keras does where this package is not installed.
are_ignored = contextvars.ContextVar("are_ignored", default=False)

# Stored weights hold this name, so it can never change.
_ENTRY = "_keras_2"
_EDGE = re.compile(rf"{_ENTRY}_(\d+)_([01])_([01])(?:_(1))?")
_ONLY_IN_KERAS_2 = ("keras_api", "layer-0")


def release_of_version(version: object) -> int | None:
  """Returns the minor release in a version of Keras 2, and else None."""
  match = re.match(r"(?:b')?2\.(\d+)", str(version))
  return int(match[1]) if match else None


def release_of_checkpoint(nodes: Sequence[Any]) -> int | None:
  """Returns the minor release of Keras 2 that wrote a checkpoint, if one did.

  A checkpoint's nodes name no release, so this is 2.6 or else the last.
  """
  # TensorFlow 2.9 added this field.
  if not nodes[0].HasField("has_checkpoint_values"):
    return 6
  names = {edge.local_name for node in nodes for edge in node.children}
  return None if names.isdisjoint(_ONLY_IN_KERAS_2) else 15


def _mark(numbers: Iterable[Any]) -> Mark:
  release, *flags = map(int, numbers)
  return Mark(release, *map(bool, flags))


def among_edges(names: Iterable[str]) -> Mark | None:
  """Returns any mark among the names of a layer's parts in a checkpoint."""
  matches = filter(None, map(_EDGE.fullmatch, names))
  return next((_mark(match.groups(default=0)) for match in matches), None)


def restore(marks: Iterable[tuple[Layer, Mark | None]]) -> None:
  """Gives some layers the marks that were stored for them."""
  for layer, mark in marks:
    changes.set_mark(layer, mark)


@patching.wraps("tf_internals.CheckpointPosition.bind_object", when=KERAS_3)
def read_marks(bind: patching.Function, position: Any, trackable: Any) -> bool:
  """A layer that TensorFlow itself restores takes its checkpoint's mark."""
  is_new = bind(position, trackable)
  if not (is_new and isinstance(trackable, keras.layers.Layer)):
    return is_new
  nodes = position.checkpoint.object_graph_proto.nodes
  mark = among_edges(x.local_name for x in position.object_proto.children)
  if mark != changes.mark_of(trackable) and not release_of_checkpoint(nodes):
    changes.set_mark(trackable, mark)
  return is_new


# Keras 3's own formats.


@patching.wraps("keras.src.saving.saving_lib:_save_state", when=KERAS_3)
def save_marks(
  save: patching.Function,
  part: Any,
  weights_store: Any,
  assets_store: Any,
  inner_path: str,
  **kwargs: Any,
) -> None:
  """Weights that were trained in Keras 2's layers are stored as such."""
  is_new = id(part) not in kwargs.get("visited_saveables", ())
  save(part, weights_store, assets_store, inner_path, **kwargs)
  if is_new and weights_store and (mark := changes.mark_of(part)):
    weights_store.make(posixpath.join(inner_path, _ENTRY))["0"] = np.int32(mark)


@patching.wraps("keras.src.saving.saving_lib:_load_state", when=KERAS_3)
def load_marks(
  load: patching.Function,
  part: Any,
  weights_store: Any,
  assets_store: Any,
  inner_path: str,
  **kwargs: Any,
) -> None:
  """A layer that loads such weights computes as Keras 2's did."""
  is_new = id(part) not in (kwargs.get("visited_saveables") or ())
  load(part, weights_store, assets_store, inner_path, **kwargs)
  if is_new and weights_store and isinstance(part, keras.layers.Layer):
    entry = weights_store.get(posixpath.join(inner_path, _ENTRY))
    is_marked = "0" in entry.keys() and not are_ignored.get()  # noqa: SIM118
    changes.set_mark(part, _mark(entry["0"]) if is_marked else None)


# Keras 2's layout of an h5 file.


@patching.wraps(
  "keras.src.saving.hdf5_format:save_weights_to_hdf5_group", when=KERAS_3
)
def save_marks_to_h5(
  save: patching.Function, group: h5py.Group, model: Model
) -> None:
  """An h5 file stores them too."""
  save(group, model)
  write_to_h5(group, model)


def write_to_h5(group: h5py.Group, model: Model) -> None:
  """Stores the model's own mark, and by name those in each of its layers."""
  if any(changes.marks_in(model)):
    by_layer = {x.name: changes.marks_in(x) for x in model.layers}
    group[_ENTRY] = json.dumps([changes.mark_of(model), by_layer])


@contextlib.contextmanager
def loading_h5(
  path: Path, model: Model, by_name: bool = False
) -> Iterator[None]:
  """Has a model suit an h5 file's weights, once the body has loaded them.

  Raises:
    ValueError: As `adaptation.loading` and `dropped_masks.refuse_doubt`.
  """
  with h5py.File(path, "r") as file:
    group = file.get("model_weights", file)
    release = release_of_version(group.attrs.get("keras_version"))
    named = [x for x in model.layers if x.name in group] if by_name else None
    config = str(file.attrs.get("model_config"))
  if release is None:
    yield
    restore_from_h5(path, model, named)
  else:
    unsure = () if serialization.registered_name("") in config else None
    dropped_masks.refuse_doubt(model, release, unsure)
    with adaptation.loading(model, release, named):
      yield
    dropped_masks.watch(model, release, unsure)


def restore_from_h5(
  path: Path, model: Model, named: Sequence[Layer] | None = None
) -> None:
  """Gives a model, or the layers found by name, a Keras 3 file's marks."""
  with h5py.File(path, "r") as file:
    entry = file.get("model_weights", file).get(_ENTRY)
    own, stored = (None, {}) if entry is None else json.loads(entry[()])
  found = []
  if named is None:
    named, found = model.layers, [(model, own)]
    stored = dict(zip((x.name for x in named), stored.values()))
  for layer in named:
    marks = stored.get(layer.name) or itertools.repeat(None)
    found += zip(changes.units(layer), marks)
  restore((unit, mark and _mark(mark)) for unit, mark in found)
