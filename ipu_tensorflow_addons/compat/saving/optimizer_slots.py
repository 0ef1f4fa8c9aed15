"""Lets a SavedModel hold slots whose dtype or shape is not their weight's.

TensorFlow's loader makes each slot like its weight, and then cannot fill it. So
in a SavedModel, and only there, such slots are plain children of the optimizer.
Beside each is an edge to its weight, by which a new optimizer finds it again.
The file loads with no help from this package.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import re
from typing import Any, Callable, ContextManager, Iterator, Mapping, NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons._typing import Variable
from ipu_tensorflow_addons.compat import patching, tf_internals
from ipu_tensorflow_addons.compat.saving import context_variables

# The names of an optimizer's children. Stored files hold them.
_SLOT_CHILD = re.compile(r"slot_(?P<index>\d+)_of_(?P<count>\d+)_(?P<name>.+)")
_WEIGHT_PREFIX = "weight_of_"

# TensorFlow's own save context ends before it writes the variables.
_writing_saved_variables = contextvars.ContextVar(
  "writing_saved_variables", default=False
)


class Slot(NamedTuple):
  """A variable that an optimizer keeps for a weight, such as Adam's `m`."""

  weight: Variable
  name: str
  variable: tf.Variable


@dataclasses.dataclass
class _Records:
  """Holds what Keras and TensorFlow must not track, lest they save it twice.

  Attributes:
    slots: Every slot, by its weight's key and its own name.
    edges: For each checkpoint that was read, the node of each unusual slot's
      weight, by the slot's node.
  """

  slots: dict[tuple[str, str], Slot] = dataclasses.field(default_factory=dict)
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
      yield children[_WEIGHT_PREFIX + child], match["name"], node


def _weight_nodes(object_graph: Any) -> dict[int, int]:
  """Returns the node of each unusual slot's weight, by the slot's node."""
  return {
    slot: weight
    for node in object_graph.nodes
    for weight, _, slot in unusual_slots_among(
      {child.local_name: child.node_id for child in node.children}
    )
  }


def _is_writing_a_saved_model() -> bool:
  return (
    tf_internals.save_context.in_save_context()
    or _writing_saved_variables.get()
  )


class WithAnySlots:
  """A mixin that records an optimizer's slots, and saves the unusual ones."""

  # The optimizer provides these.
  _weight_key: Callable[..., str]
  _deferred_dependencies: dict[str, list[Any]]
  _handle_deferred_dependencies: Callable[..., None]
  _maybe_initialize_trackable: Callable[..., None]
  add_slot: Callable[..., tf.Variable]

  def _own_records(self) -> _Records:
    # It goes through `vars`, since Keras tracks what is set as an attribute.
    return vars(self).setdefault("_records", _Records())

  def _slot_records(self) -> dict[tuple[str, str], Slot]:
    """Returns every slot, by its weight's key and its own name."""
    return self._own_records().slots

  def _record_slot(
    self, weight: Variable, name: str, variable: tf.Variable
  ) -> None:
    """Records what `add_slot` made, and restores it if a SavedModel has it."""
    key = self._weight_key(weight)
    self._slot_records().setdefault((key, name), Slot(weight, name, variable))
    for child, saved_weight, saved_name in self._unrestored_slots():
      if (self._weight_key(saved_weight), saved_name) == (key, name):
        with tf.init_scope():
          self._handle_deferred_dependencies(name=child, trackable=variable)

  def _unrestored_slots(self) -> list[tuple[str, Variable, str]]:
    """Returns the slots of a SavedModel that the optimizer has yet to make.

    Each is the name of the optimizer's child, the weight, and the slot's name.
    """
    self._maybe_initialize_trackable()
    edges = self._own_records().edges
    found = []
    for child, positions in self._deferred_dependencies.items():
      match = _SLOT_CHILD.fullmatch(child)
      if not (positions and match):
        continue
      checkpoint, node = positions[-1].checkpoint, positions[-1]._proto_id
      uid = checkpoint.restore_uid
      if uid not in edges:
        edges[uid] = _weight_nodes(checkpoint.object_graph_proto)
      weight = checkpoint.object_by_proto_id.get(edges[uid][node])
      if weight is not None:
        found.append((child, weight, match["name"]))
    return found

  def _restore_unusual_slots(self) -> None:
    """Makes, and so reads, every slot that is waiting in a SavedModel."""
    for _, weight, name in self._unrestored_slots():
      self.add_slot(weight, name)

  def _unusual_slots(self) -> list[Slot]:
    """Returns the slots that are unlike their weights, and their namesakes.

    TensorFlow asks for slots by name, so all of one name are hidden together.
    """
    slots = self._slot_records().values()
    names = {
      name
      for weight, name, variable in slots
      if variable.dtype != getattr(weight, "true_dtype", weight.dtype)
      or tuple(variable.shape) != tuple(weight.shape)
    }
    return [slot for slot in slots if slot.name in names]

  def _visible_slot_names(self, names: list[str]) -> list[str]:
    """Leaves out the unusual slots' names while a SavedModel is written."""
    if not _is_writing_a_saved_model():
      return names
    hidden = {slot.name for slot in self._unusual_slots()}
    return [name for name in names if name not in hidden]

  def _saved_model_children(self) -> dict[str, Variable]:
    """Returns each unusual slot and its weight, by their names as children."""
    slots = self._unusual_slots()
    children = {}
    for index, (weight, name, variable) in enumerate(slots):
      child = f"slot_{index}_of_{len(slots)}_{name}"
      children[child] = variable
      children[_WEIGHT_PREFIX + child] = weight
    return children

  def _lookup_dependency(self, name: str, *args: Any, **kwargs: Any) -> Any:
    """Gives a SavedModel the slots that exist, if they are the same set."""
    match = _SLOT_CHILD.fullmatch(name)
    if match:
      slots, index = self._unusual_slots(), int(match["index"])
      is_same_set = len(slots) == int(match["count"])
      if is_same_set and slots[index].name == match["name"]:
        return slots[index].variable
    return super()._lookup_dependency(name, *args, **kwargs)  # type: ignore[misc]

  def _trackable_children(
    self, save_type: str = "checkpoint", **kwargs: Any
  ) -> dict[str, Any]:
    children = super()._trackable_children(save_type, **kwargs)  # type: ignore[misc]
    if save_type == "savedmodel":
      return {**children, **self._saved_model_children()}
    return children

  if not hasattr(tf_internals.Trackable, "_trackable_children"):

    def _list_extra_dependencies_for_serialization(self, cache: Any) -> Any:
      """Does as `_trackable_children`, where TensorFlow predates that."""
      return self._saved_model_children()


@patching.wraps("tf_internals.saved_model_save._build_meta_graph")
def hide_unusual_slots_from_the_saver(
  build_meta_graph: patching.Function, *args: Any, **kwargs: Any
) -> Any:
  """Our optimizers cannot tell a SavedModel's saver from a checkpoint's.

  The saver refuses a variable that is both a slot and a child.
  """

  def save_variables(save: patching.Function, *args: Any, **kwargs: Any) -> Any:
    with context_variables.setting(_writing_saved_variables, True):
      return save(*args, **kwargs)

  parts = build_meta_graph(*args, **kwargs)
  _, _, saver, *_ = parts
  patching.wrap(saver, "save", save_variables)
  return parts


@patching.wraps("tf_internals.saved_model_load.Loader._recreate")
def load_slots_of_another_dtype(
  recreate: patching.Function,
  loader: Any,
  proto: Any,
  *args: Any,
  **kwargs: Any,
) -> Any:
  """TensorFlow cannot load the half-precision slots in Graphcore's SavedModels.

  Those files have them as plain slots, which it makes in their weights' dtype.
  """
  revived, setter = recreate(loader, proto, *args, **kwargs)
  nodes = loader._proto.nodes
  slot_dtypes = {}  # By the slot's name and its weight's dtype.
  for slot in proto.slot_variables:
    weight = nodes[slot.original_variable_node_id].variable
    variable = nodes[slot.slot_variable_node_id].variable
    slot_dtypes[slot.slot_name, weight.dtype] = variable.dtype
  is_unusual = any(
    slot_dtype != weight_dtype
    for (_, weight_dtype), slot_dtype in slot_dtypes.items()
  )
  if is_unusual and hasattr(revived, "add_slot"):
    add_plain_slot = revived.add_slot

    def add_slot(var: Variable, slot_name: str, **options: Any) -> tf.Variable:
      weight_dtype = getattr(var, "true_dtype", var.dtype).as_datatype_enum
      dtype = slot_dtypes.get((slot_name, weight_dtype), weight_dtype)
      with making_variables_of(tf.as_dtype(dtype)):
        return add_plain_slot(var, slot_name, **options)

    vars(revived)["add_slot"] = add_slot
  return revived, setter
