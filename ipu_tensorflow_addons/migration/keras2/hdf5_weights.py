"""Matches the weights in one of Keras 2's h5 files to a model's."""

from __future__ import annotations

import collections
import contextlib
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Sequence

import h5py
import numpy as np

from ipu_tensorflow_addons._typing import Layer, Model, Variable
from ipu_tensorflow_addons.compat.saving import h5_order, optimizer_files
from ipu_tensorflow_addons.keras import layers

# Returns a model's layers in the order in which they were saved.
Order = Callable[[Model], Sequence[Layer]]

_TOP_LEVEL = "top_level_model_weights"


class Match(NamedTuple):
  """A stored array, with the weight that takes it and that weight's layer."""

  name: str
  array: h5py.Dataset
  weight: Variable
  layer: Layer


@contextlib.contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
  """Opens a file, unless any of its data is in other files."""
  with h5py.File(path, "r") as file:
    pending = [file]
    seen = {file.id}
    while pending:
      group = pending.pop()
      for name in group:
        is_own = isinstance(group.get(name, getlink=True), h5py.HardLink)
        member = group[name] if is_own else None
        if (
          not is_own
          or getattr(member, "external", None)
          or getattr(member, "is_virtual", False)
        ):
          raise ValueError(f"Its entry {name!r} points elsewhere.")
        if isinstance(member, h5py.Group) and member.id not in seen:
          seen.add(member.id)
          pending.append(member)
    yield file


def has_keras_2_layout(file: h5py.File) -> bool:
  return "layer_names" in file.attrs or "model_weights" in file


def stored_groups(file: h5py.File) -> dict[str, dict[str, h5py.Dataset]]:
  """Returns each saved layer's arrays by their names, all in saved order."""
  root = file.get("model_weights", file)
  read = optimizer_files.h5_format().load_attributes_from_hdf5_group
  names = [
    *read(root, "layer_names"),
    *([_TOP_LEVEL] if _TOP_LEVEL in root else []),
  ]
  return {
    name: {key: root[name][key] for key in read(root[name], "weight_names")}
    for name in names
  }


def match(file: h5py.File, model: Model, order: Order) -> list[Match]:
  """Pairs each of a model's weights with an array.

  Raises:
    ValueError: A weight on either side has no match. The message names it.
  """
  groups = [arrays for arrays in stored_groups(file).values() if arrays]
  owned = [_weights(layer, order) for layer in order(model)]
  owned.append([(model, weight) for weight in _own_weights(model)])
  owned = [weights for weights in owned if weights]
  matches = []
  for index in range(max(len(groups), len(owned))):
    arrays = groups[index] if index < len(groups) else {}
    matches += _match_layer(arrays, owned[index] if index < len(owned) else [])
  return matches


def assign(matches: Sequence[Match]) -> None:
  for _, array, weight, _ in matches:
    weight.assign(np.reshape(array, weight.shape))
  for layer in {id(match.layer): match.layer for match in matches}.values():
    if hasattr(layer, "finalize_state"):
      layer.finalize_state()  # Such a layer keeps a copy of its statistics.


def _own_weights(layer: Layer) -> list[Variable]:
  return [*layer._trainable_variables, *layer._non_trainable_variables]


def _weights(layer: Layer, order: Order) -> list[tuple[Layer, Variable]]:
  """Returns a layer's weights as Keras 2 saves them: the trainable ones first.

  Each comes with the layer that has it, among those that models hold.
  """
  pairs: dict[int, tuple[Layer, Variable]] = {}
  for part in _leaves(layer, order):
    for weight in part.weights:
      pairs.setdefault(id(weight), (part, weight))
  return sorted(pairs.values(), key=lambda pair: not pair[1].trainable)


def _leaves(layer: Layer, order: Order) -> Iterator[Layer]:
  if hasattr(layer, "layers") and not _own_weights(layer):
    for part in order(layer):
      yield from _leaves(part, order)
  else:
    yield layer


def _match_layer(
  arrays: dict[str, h5py.Dataset], owned: Sequence[tuple[Layer, Variable]]
) -> list[Match]:
  """Pairs the arrays that were saved for one layer, which may be a model.

  Graphcore's layers do not save whether they are trainable, which decides the
  order. So a part whose name the arrays have takes those, and the other parts
  take the rest in order.
  """
  by_layer: dict[int, tuple[Layer, list[Variable]]] = {}
  for layer, weight in owned:
    by_layer.setdefault(id(layer), (layer, []))[1].append(weight)
  names_of = collections.defaultdict(list)
  for name in arrays:
    names_of[name.split("/")[-2] if "/" in name else ""].append(name)
  names: dict[int, str] = {}
  for layer, weights in by_layer.values():
    if len(by_layer) > 1 and len(names_of[layer.name]) == len(weights):
      names.update(zip(map(id, weights), names_of.pop(layer.name)))
  taken = set(names.values())
  rest = (name for name in arrays if name not in taken)
  for _, weight in owned:
    if id(weight) not in names:
      names[id(weight)] = next(rest, "")
  if left_over := next(rest, None):
    raise ValueError(f"No weight of the model takes the stored {left_over}.")

  matches = []
  for layer, weights in by_layer.values():
    if missing := [w.path for w in weights if not names[id(w)]]:
      raise ValueError(f"Nothing is stored for the weight {missing[0]}.")
    by_id = {id(arrays[names[id(w)]]): names[id(w)] for w in weights}
    stored = [arrays[names[id(weight)]] for weight in weights]
    for weight, array in zip(weights, h5_order.in_keras_order(layer, stored)):
      matches.append(Match(by_id[id(array)], array, weight, layer))
      _check_shape(matches[-1])
  return matches


def _check_shape(match: Match) -> None:
  stored, wanted = match.array.shape, tuple(match.weight.shape)
  if isinstance(match.layer, layers.LayerNormalization):
    # Graphcore's saves its `axis` sorted, but not the weights' sizes.
    stored = wanted if sorted(stored) == sorted(wanted) else stored
  if stored != wanted:
    raise ValueError(
      f"The stored {match.name} is {stored}, but the weight "
      f"{match.weight.path} is {wanted}."
    )
