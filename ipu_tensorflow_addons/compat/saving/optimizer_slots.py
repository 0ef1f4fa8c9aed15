"""Lets a SavedModel hold slots whose dtype or shape is not their weight's.

TensorFlow's loader makes each slot like its weight, and then cannot fill it. So
in a SavedModel, and only there, such slots are plain children of the optimizer.
Beside each is an edge to its weight, by which a new optimizer finds it again.
The file loads with no help from this package.
"""

from __future__ import annotations

import dataclasses
import functools
import re
import traceback
from typing import Any, Callable, ContextManager, Iterator, Mapping, NamedTuple

import tensorflow as tf
from tensorflow.python.saved_model import load

from ipu_tensorflow_addons.compat.saving import optimizer_patching

_SLOT_CHILD = re.compile(r"slot_(\d+)_of_(\d+)_(.+)")
_WEIGHT_PREFIX = "weight_of_"


class Slot(NamedTuple):
  weight: Any
  name: str
  variable: tf.Variable


@dataclasses.dataclass
class _Records:
  """Keras and TensorFlow do not look in here, so nothing is saved twice."""

  slots: dict[tuple[str, str], Slot] = dataclasses.field(default_factory=dict)
  # For each restoration, the node of each slot's weight, by the slot's node.
  edges: dict[int, dict[int, int]] = dataclasses.field(default_factory=dict)


def making_variables_of(dtype: tf.DType) -> ContextManager[None]:
  """Returns a scope in which `add_slot` of Keras 2 makes slots of `dtype`."""

  def with_dtype(create: Callable[..., tf.Variable], **kwargs: Any) -> Any:
    initial = kwargs["initial_value"]
    if callable(initial):
      initial = functools.partial(initial, dtype=dtype)
    else:
      initial = tf.cast(initial, dtype)
    return create(**{**kwargs, "initial_value": initial, "dtype": dtype})

  return tf.variable_creator_scope(with_dtype)


def unusual_slots_among(
  children: Mapping[str, int],
) -> Iterator[tuple[int, str, int]]:
  """Yields the weight's node, the name and the node of each such saved slot.

  Args:
    children: The nodes of a saved optimizer's children, by their names.
  """
  for child, node in children.items():
    match = _SLOT_CHILD.fullmatch(child)
    if match and _WEIGHT_PREFIX + child in children:
      yield children[_WEIGHT_PREFIX + child], match[3], node


def _weight_nodes(object_graph: Any) -> dict[int, int]:
  return {
    slot: weight
    for node in object_graph.nodes
    for weight, _, slot in unusual_slots_among(
      {child.local_name: child.node_id for child in node.children}
    )
  }


def _is_writing_a_saved_model() -> bool:
  # TensorFlow's save context has ended by the time it writes the variables.
  return any(
    frame.f_globals.get("__name__") == "tensorflow.python.saved_model.save"
    for frame, _ in traceback.walk_stack(None)
  )


class WithAnySlots:
  """Records an optimizer's slots, and tracks the unusual ones."""

  _weight_key: Any
  _deferred_dependencies: Any
  _handle_deferred_dependencies: Any
  _maybe_initialize_trackable: Any
  add_slot: Any

  def _slot_records(self) -> dict[tuple[str, str], Slot]:
    return vars(self).setdefault("_records", _Records()).slots

  def _record_slot(self, weight: Any, name: str, variable: tf.Variable) -> None:
    """Is called by `add_slot`. Restores the slot, if a SavedModel has it."""
    key = self._weight_key(weight)
    self._slot_records().setdefault((key, name), Slot(weight, name, variable))
    for child, saved_weight, saved_name in self._unrestored_slots():
      if (self._weight_key(saved_weight), saved_name) == (key, name):
        with tf.init_scope():
          self._handle_deferred_dependencies(name=child, trackable=variable)

  def _unrestored_slots(self) -> list[tuple[str, Any, str]]:
    """Returns the child, weight and name of those that wait in a SavedModel."""
    self._maybe_initialize_trackable()
    found, edges = [], vars(self).setdefault("_records", _Records()).edges
    for child, positions in self._deferred_dependencies.items():
      if positions and (match := _SLOT_CHILD.fullmatch(child)):
        checkpoint, node = positions[-1].checkpoint, positions[-1]._proto_id
        if (uid := checkpoint.restore_uid) not in edges:
          edges[uid] = _weight_nodes(checkpoint.object_graph_proto)
        weight = checkpoint.object_by_proto_id.get(edges[uid][node])
        if weight is not None:
          found.append((child, weight, match[3]))
    return found

  def _restore_unusual_slots(self) -> None:
    for _, weight, name in self._unrestored_slots():
      self.add_slot(weight, name)

  def _unusual_slots(self) -> list[Slot]:
    """Returns them with all others of their names, which go together."""
    slots = self._slot_records().values()
    names = {
      name
      for weight, name, variable in slots
      if variable.dtype != getattr(weight, "true_dtype", weight.dtype)
      or tuple(variable.shape) != tuple(weight.shape)
    }
    return [slot for slot in slots if slot.name in names]

  def _visible_slot_names(self, names: list[str]) -> list[str]:
    hidden = {slot.name for slot in self._unusual_slots()}
    if hidden and _is_writing_a_saved_model():
      return [name for name in names if name not in hidden]
    return names

  def _saved_model_children(self) -> dict[str, Any]:
    slots, children = self._unusual_slots(), {}
    for index, (weight, name, variable) in enumerate(slots):
      child = f"slot_{index}_of_{len(slots)}_{name}"
      children.update({child: variable, _WEIGHT_PREFIX + child: weight})
    return children

  def _lookup_dependency(self, name: str, *args: Any, **kwargs: Any) -> Any:
    """Gives a SavedModel the slots that exist, if they are the same set."""
    match = _SLOT_CHILD.fullmatch(name)
    if match and int(match[2]) == len(slots := self._unusual_slots()):
      slot = slots[int(match[1])]
      if slot.name == match[3]:
        return slot.variable
    return super()._lookup_dependency(name, *args, **kwargs)  # type: ignore[misc]

  def _trackable_children(
    self, save_type: str = "checkpoint", **kwargs: Any
  ) -> dict[str, Any]:
    children = super()._trackable_children(save_type, **kwargs)  # type: ignore[misc]
    if save_type == "savedmodel":
      return {**children, **self._saved_model_children()}
    return children

  if not hasattr(tf.__internal__.tracking.Trackable, "_trackable_children"):

    def _list_extra_dependencies_for_serialization(self, cache: Any) -> Any:
      return self._saved_model_children()


def _recreate(
  original: optimizer_patching.Original,
  loader: Any,
  proto: Any,
  *args: Any,
  **kwargs: Any,
) -> Any:
  """Loads slots of another dtype from a file that has them as plain slots."""
  revived, setter = original(loader, proto, *args, **kwargs)
  nodes = loader._proto.nodes
  dtypes = {
    (slot.slot_name, nodes[slot.original_variable_node_id].variable.dtype): (
      nodes[slot.slot_variable_node_id].variable.dtype
    )
    for slot in proto.slot_variables
  }
  is_unusual = any(
    dtype != of_weight for (_, of_weight), dtype in dtypes.items()
  )
  if is_unusual and hasattr(revived, "add_slot"):
    add_plain_slot = revived.add_slot

    def add_slot(var: Any, slot_name: str, **options: Any) -> tf.Variable:
      own = getattr(var, "true_dtype", var.dtype).as_datatype_enum
      with making_variables_of(tf.as_dtype(dtypes.get((slot_name, own), own))):
        return add_plain_slot(var, slot_name, **options)

    vars(revived)["add_slot"] = add_slot
  return revived, setter


def install() -> None:
  optimizer_patching.wrap(load.Loader, "_recreate", _recreate)
