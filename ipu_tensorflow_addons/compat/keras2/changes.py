"""Changes one built layer to compute as Keras 2's did, or changes it back.

It changes a *unit* at a time: a layer, with any parts that Keras made for it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from typing import Any, Iterator, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer
from ipu_tensorflow_addons.compat.keras2 import (
  calls,
  masked_layers,
  revisions,
  side_table,
)
from ipu_tensorflow_addons.compat.layer import mask_of

HAS_PIPELINE = hasattr(keras.layers, "Pipeline")  # From Keras 3.6.
SDK_RELEASE = 6  # Every change applies to the layers of Keras 2.6.

_HAS_DEFAULT_GATES = "_has_default_gates"

# The arguments of the two layers that make Keras 2's `hard_sigmoid`.
_SLOPE = {"scale": 0.2, "offset": 0.5}
_CLIP = {"max_value": 1.0, "negative_slope": 0.0, "threshold": 0.0}

_CONV_LSTMS = (
  keras.layers.ConvLSTM1D,
  keras.layers.ConvLSTM2D,
  keras.layers.ConvLSTM3D,
)

_settled: side_table.SideTable[bool] = side_table.SideTable()


class Mark(NamedTuple):
  """What a layer needs, in order to compute as it did on Keras 2.

  Attributes:
    release: The minor release of Keras 2 that trained it.
    has_masks: Whether its model may have any.
    has_hard_gates: Whether it has a ConvLSTM with Keras 2's default gates.
    is_unsure: Whether it is a model whose masks `dropped_masks` doubts.
  """

  release: int
  has_masks: bool
  has_hard_gates: bool
  is_unsure: bool = False

  @property
  def edge(self) -> str:
    """Its name in a checkpoint. Stored weights hold it, so it cannot change."""
    name = "_keras_2_{}_{:d}_{:d}".format(*self)
    return f"{name}_1" if self.is_unsure else name


@dataclasses.dataclass
class _Adaptation:
  mark: Mark
  undo: contextlib.ExitStack


def hard_sigmoid(dtype: str | None) -> Layer:
  """Returns `clip(0.2 * x + 0.5, 0, 1)`, made of Keras 3's own layers.

  Keras 3's function of that name has the slope 1/6.
  """
  if not HAS_PIPELINE:
    raise ValueError(
      f"Keras {keras.__version__} cannot hold Keras 2's hard_sigmoid, which "
      "these weights need. Upgrade to Keras 3.6 or later."
    )
  pipeline = keras.layers.Pipeline(
    [
      keras.layers.Rescaling(**_SLOPE, dtype=dtype),
      keras.layers.ReLU(**_CLIP, dtype=dtype),
    ]
  )
  return as_an_activation(pipeline)


def as_an_activation(pipeline: Layer) -> Layer:
  """Has a Pipeline leave masks and `training` as they are, and returns it."""
  pipeline.supports_masking = True
  # Before Keras 3.16, its default of True would reach the layers after it.
  call = functools.partial(pipeline.call, training=None)
  pipeline._call_signature = inspect.signature(call)
  return pipeline


def _is_pipeline(value: object) -> bool:
  return HAS_PIPELINE and isinstance(value, keras.layers.Pipeline)


def is_hard_sigmoid(value: Any) -> bool:
  """Returns whether something is from `hard_sigmoid`, or is a copy of that."""
  if not _is_pipeline(value) or len(value.layers) != 2:
    return False
  return all(
    np.array_equal(getattr(layer, name, None), setting)
    for layer, settings in zip(value.layers, (_SLOPE, _CLIP))
    for name, setting in settings.items()
  )


def units(model: Layer) -> list[Layer]:
  """Returns a model's layers at any depth, but not the parts of stock ones."""
  is_open = isinstance(model, (keras.Model, keras.layers.TimeDistributed))
  parts = model._layers if is_open or not _is_stock(model) else ()
  found = [model, *(unit for part in parts for unit in units(part))]
  return list({id(unit): unit for unit in found}.values())


def marks_in(model: Layer) -> list[Mark | None]:
  """Returns the mark of each of a model's units."""
  return list(map(mark_of, units(model)))


def _is_stock(layer: Layer) -> bool:
  return masked_layers.stock_class(layer).__module__.startswith("keras.")


def set_default_gates(layer: Layer, has_default: bool | None) -> None:
  """Records whether a layer's ConvLSTMs have the default gates, if known."""
  for part in filter(has_sigmoid_gates, layer._flatten_layers()):
    part.__dict__[_HAS_DEFAULT_GATES] = has_default


def has_default_gates(layer: Layer) -> bool | None:
  """Returns what `set_default_gates` recorded of a ConvLSTM."""
  return getattr(layer, _HAS_DEFAULT_GATES, None)


def has_sigmoid_gates(layer: Layer) -> bool:
  return (
    isinstance(layer, _CONV_LSTMS)
    and layer.recurrent_activation is keras.activations.sigmoid
  )


def mark_of(unit: Layer) -> Mark | None:
  """Returns a unit's mark, if it has been changed or runs the user's code."""
  adaptation = getattr(unit, calls.ADAPTATION, None)
  return adaptation and adaptation.mark


def evident_mark(unit: Layer) -> Mark | None:
  """Returns the mark that a stock unit's classes and activations show, if any.

  A layer that is made from a changed one's config has those from the start.
  """
  if not _is_stock(unit) or isinstance(unit, keras.Model):
    return None
  parts = _own_parts(unit)
  has_masks = any(isinstance(x, masked_layers.Keras2Layer) for x in parts)
  values = (value for part in parts for value in vars(part).values())
  if has_masks or any(map(is_hard_sigmoid, values)):
    return Mark(SDK_RELEASE, has_masks, _has_hard_gates(parts))
  return None


def settle(unit: Layer) -> None:
  """Exempts a unit from marks, as it is made to compute as Keras 2's did."""
  _settled.setdefault(unit, True)


def set_mark(unit: Layer, mark: Mark | None, if_needed: bool = False) -> bool:
  """Has a unit compute as a mark says, or as it was made to if there is none.

  Args:
    unit: The layer.
    mark: What its weights need.
    if_needed: Whether to leave it unmarked if that would make no difference.

  Returns:
    Whether any of Keras's layers or arguments had to change.
  """
  if mark == mark_of(unit) or _settled.get(unit):
    return False
  earlier = unit.__dict__.pop(calls.ADAPTATION, None)
  parts = _own_parts(unit)
  if earlier:
    earlier.undo.close()
    revisions.advance(parts)
  if mark is None:
    set_mark(unit, evident_mark(unit))
    return True
  undo = contextlib.ExitStack()
  are_changed = [_change(part, mark, undo) for part in parts]
  if mark.has_masks and any(are_changed):
    _forget_recorded_masks(unit)
  has_users_code = any(map(runs_users_code, parts))
  if any(are_changed) or has_users_code:
    revisions.advance(parts)
  if any(are_changed) or has_users_code or earlier or not if_needed:
    mark = mark._replace(has_hard_gates=_has_hard_gates(parts))
    unit.__dict__[calls.ADAPTATION] = _Adaptation(mark, undo)
    unit._track_trackable(tf.Module(), mark.edge)  # For checkpoints.
    undo.callback(unit._delete_tracking, mark.edge)
  return any(are_changed)


def _own_parts(unit: Layer) -> list[Layer]:
  """Returns a unit and its parts, but for the units inside it."""
  inner = {id(part) for x in units(unit)[1:] for part in x._flatten_layers()}
  return [x for x in _outside_pipelines(unit) if id(x) not in inner]


def _has_hard_gates(parts: list[Layer]) -> bool:
  return any(
    isinstance(x, _CONV_LSTMS) and is_hard_sigmoid(x.recurrent_activation)
    for x in parts
  )


def _forget_recorded_masks(layer: Layer) -> None:
  """Has the calls that follow a layer find their inputs' masks as they run.

  Before Keras 3.16, a graph holds each as an argument, made by Keras 3's rules.
  """
  pending, seen = list(layer._inbound_nodes), set()
  while pending:
    node = pending.pop()
    if id(node) in seen:
      continue
    seen.add(id(node))
    pending += node.operation._outbound_nodes
    args, kwargs = node.arguments.args, dict(node.arguments.kwargs)
    if "mask" not in kwargs:
      continue
    given = tf.nest.flatten(kwargs.pop("mask"))
    own = [mask_of(x, None) for x in tf.nest.flatten(args[:1])]
    if list(map(id, given)) == list(map(id, own)):
      node.arguments = type(node.arguments)(*args, **kwargs)


def _outside_pipelines(layer: Layer) -> Iterator[Layer]:
  """Yields a layer and its parts, but for any from `hard_sigmoid`."""
  if not _is_pipeline(layer):
    yield layer
    for part in layer._layers:
      yield from _outside_pipelines(part)


def runs_users_code(layer: Layer) -> bool:
  """Returns whether a layer is a Lambda, or of a class of the user's."""
  is_users = masked_layers.is_users(type(layer).__module__)
  return is_users or isinstance(layer, keras.layers.Lambda)


def would_change(unit: Layer, mark: Mark) -> bool:
  """Returns whether a mark would change any of Keras's layers or arguments."""
  return any(_changes_for(part, mark) for part in _own_parts(unit))


def _change(layer: Layer, mark: Mark, undo: contextlib.ExitStack) -> bool:
  """Changes one layer's own attributes, and returns whether there were any."""
  changes = _changes_for(layer, mark)
  for owner, name, value in changes:
    # Keras's own `__setattr__` lets no built layer gain a part.
    undo.callback(object.__setattr__, owner, name, getattr(owner, name))
    object.__setattr__(owner, name, value)
  return bool(changes)


def _changes_for(layer: Layer, mark: Mark) -> list[tuple[Layer, str, object]]:
  """Returns the owner, the name and the new value of each such attribute."""
  dtype, changes = layer.dtype_policy.name, []
  if mark.has_hard_gates and has_sigmoid_gates(layer):
    changes.append((layer.cell, "recurrent_activation", hard_sigmoid(dtype)))
  for name, value in vars(layer).items():
    if value is keras.activations.hard_sigmoid:
      changes.append((layer, name, hard_sigmoid(dtype)))
    elif isinstance(value, str) and value == "keras3_hard_sigmoid":
      changes.append((layer, name, "hard_sigmoid"))  # Ours hold names.
  subclass = masked_layers.subclass_for(layer.__class__)
  if mark.has_masks and subclass and mark.release < subclass.until_release:
    changes += [
      (layer, "__class__", subclass),
      (layer, "supports_masking", True),
    ]
  return changes
