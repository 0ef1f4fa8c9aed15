"""Restores a Keras 3 optimizer from a checkpoint that either Keras wrote.

Keras 2 stores each slot under its weight and its name. Keras 3 stores a list
for each kind of slot, in the order of the trainable weights.
"""

from __future__ import annotations

import collections
import re
from typing import Any, Iterable, Iterator, Mapping, NamedTuple, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import KERAS_3, building, patching
from ipu_tensorflow_addons.compat.checkpoints import (
  checkpoint_graph,
  layer_parts,
)
from ipu_tensorflow_addons.compat.saving import optimizer_slots

# The attribute in which Keras 3 lists each of Keras 2's slots.
SLOT_LISTS = {
  "Adadelta": {
    "accum_grad": "_accumulated_grads",
    "accum_var": "_accumulated_delta_vars",
  },
  "Adagrad": {"accumulator": "_accumulators"},
  "Adam": {"m": "_momentums", "v": "_velocities", "vhat": "_velocity_hats"},
  "Adamax": {"m": "_m", "v": "_u"},
  "Ftrl": {"accumulator": "_accumulators", "linear": "_linears"},
  "Nadam": {"m": "_momentums", "v": "_velocities"},
  "RMSprop": {
    "mg": "_average_gradients",
    "momentum": "_momentums",
    "rms": "_velocities",
  },
  "SGD": {"momentum": "momentums"},
}
# Keras 3's names for an optimizer's other variables.
_RENAMED = {
  "current_loss_scale": "dynamic_scale",
  "good_steps": "step_counter",
  "iter": "_iterations",
  "learning_rate": "_learning_rate",
  "momentum_cache": "_u_product",
}


class _Target(NamedTuple):
  """Where a node's value goes: into a variable, or an object's attribute."""

  node_id: int
  owner: Any
  attribute: str | None = None


class OptimizerRestoration:
  """Restores one optimizer, with any loss scaling around it.

  Args:
    graph: The checkpoint.
    node_id: The optimizer's node in it.
    weights: The model's weights by their nodes. More may be added later.
  """

  def __init__(
    self,
    graph: checkpoint_graph.CheckpointGraph,
    node_id: int,
    weights: Mapping[int, keras.Variable],
  ) -> None:
    self._graph = graph
    self._node_id = node_id
    self._inner_node_id = graph.children(node_id).get(
      "inner_optimizer", node_id
    )
    self._weights = weights
    self._restored: set[tuple[int, int]] = set()

  def has_slots(self) -> bool:
    """Returns whether the checkpoint holds any slots for the optimizer."""
    return any(self._stored_slots()) or bool(self._unlisted_nodes())

  def build(self, optimizer: keras.Optimizer, model: keras.Model) -> None:
    """Builds an optimizer for the weights that its stored state is for.

    With `use_ema`, it goes on averaging those that have since been frozen.
    """
    weights = model.trainable_variables
    if getattr(optimizer, "use_ema", False):
      stored = self._stored_weights()
      if set(map(id, weights)) < set(map(id, stored)) and all(
        weight is not None for weight in stored
      ):
        weights = stored
    optimizer.build(weights)

  def _stored_weights(self) -> list[keras.Variable | None]:
    """Returns the weights that one of Keras 3's optimizers had, in order."""
    children = self._graph.children(self._inner_node_id)
    nodes = self._graph.children(children.get("_trainable_variables")).values()
    return [self._weights.get(node) for node in nodes]

  def unused_slots(self, optimizer: keras.Optimizer) -> list[str]:
    """Names the trainable weights' slots that a built optimizer lacks."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    taken = {target.node_id for target in self._slots(inner)}
    listed = [
      f"{self._weights[weight].path}/{name}"
      for weight, name, slot in self._stored_slots()
      if slot in self._graph.values
      and slot not in taken
      and getattr(self._weights.get(weight), "trainable", False)
    ]
    unlisted = (node for node in self._unlisted_nodes() if node not in taken)
    return [*listed, *map(self._graph.describe, unlisted)]

  def restore(self, optimizer: keras.Optimizer) -> None:
    """Restores what the optimizer has now, and the rest when it is built."""
    self.restore_existing(optimizer)
    if not optimizer.built:
      restore_slots_on_build.function(optimizer, self)

  def restore_existing(self, optimizer: keras.Optimizer) -> None:
    """Restores what the optimizer has so far.

    Nothing is restored twice, so a rate that the program sets meanwhile stays.
    """
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    targets = [
      *self._scalars(self._node_id, optimizer),
      *self._scalars(self._inner_node_id, inner),
      *self._slots(inner),
    ]
    for node_id, owner, attribute in targets:
      value, key = self._graph.values.get(node_id), (node_id, id(owner))
      if value is None or key in self._restored:
        continue
      self._restored.add(key)
      if attribute:
        # By way of a string, float32's 0.9 becomes Python's 0.9.
        setattr(owner, attribute, float(str(value)))
      else:
        building.assign_now(owner, value)

  def _scalars(
    self, node_id: int, optimizer: keras.Optimizer
  ) -> Iterator[_Target]:
    """Yields an optimizer's step count, hyperparameters and loss scale."""
    children = self._graph.children(node_id)
    children.update(self._graph.children(children.get("loss_scale")))
    live = tf.train.TrackableView.children(optimizer)
    for name, child in children.items():
      variable = live.get(name, live.get(_RENAMED.get(name)))
      if isinstance(variable, checkpoint_graph.VARIABLE_TYPES):
        yield _Target(child, variable)
      elif isinstance(vars(optimizer).get(name), float):
        yield _Target(child, optimizer, name)

  def _slots(self, optimizer: keras.Optimizer) -> list[_Target]:
    """Returns the stored slots for which the optimizer has a variable."""
    listed = []
    for weight_node, name, slot_node in self._stored_slots():
      slot = live_slot(optimizer, self._weights.get(weight_node), name)
      if slot is not None:
        listed.append(_Target(slot_node, slot))
    taken = {*map(id, vars(optimizer).values()), *(id(x.owner) for x in listed)}
    others = [x for x in optimizer._variables if id(x) not in taken]
    return [*listed, *self._unlisted_slots(optimizer, others)]

  def _unlisted_nodes(self) -> list[int]:
    """Returns the slots that are stored only among all of the variables.

    Before Keras 3.10, most are.
    """
    children = self._graph.children(self._inner_node_id)
    known = {*children.values(), *(slot for *_, slot in self._stored_slots())}
    nodes = self._graph.children(children.get("_variables")).values()
    return [x for x in nodes if x in self._graph.values and x not in known]

  def _unlisted_slots(
    self, optimizer: keras.Optimizer, variables: Sequence[keras.Variable]
  ) -> Iterator[_Target]:
    """Pairs those with variables that are alike and for the same weights."""
    graph = self._graph
    weights = list(map(id, self._stored_weights()))
    if weights != list(map(id, optimizer._trainable_variables)):
      return
    stored = _by_kind(
      (graph.nodes[node].attributes[0].full_name, node)
      for node in self._unlisted_nodes()
    )
    live = _by_kind((x.path, x) for x in variables)
    if all(len(live[kind]) == len(stored[kind]) for kind in {*stored, *live}):
      for kind, nodes_of_kind in stored.items():
        yield from map(_Target, nodes_of_kind, live[kind])

  def _stored_slots(self) -> Iterator[tuple[int, str, int]]:
    """Yields `(weight's node, slot's name, slot's node)` for each slot."""
    graph = self._graph
    # Keras 2 stores them so.
    for slot in graph.nodes[self._inner_node_id].slot_variables:
      weight_node = slot.original_variable_node_id
      yield weight_node, slot.slot_name, slot.slot_variable_node_id
    # Keras 3 stores lists.
    children = graph.children(self._inner_node_id)
    weight_nodes = graph.children(children.get("_trainable_variables"))
    for name, child in children.items():
      for index, slot_node in graph.children(child).items():
        if name not in layer_parts.POSITIONAL_LISTS and index in weight_nodes:
          yield weight_nodes[index], name, slot_node
    yield from optimizer_slots.unusual_slots_among(children)


def _by_kind(slots: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
  """Groups slots by the last word of their names, such as "momentum"."""
  kinds = collections.defaultdict(list)
  for name, slot in slots:
    kinds[re.split("[/_]", name)[-1]].append(slot)
  return kinds


@patching.changes(
  "keras.optimizers.Optimizer.build", when=KERAS_3, temporary=True
)
def restore_slots_on_build(
  optimizer: keras.Optimizer, restoration: OptimizerRestoration
) -> None:
  """Keras 2 restores an optimizer's slots whenever it comes to make them.

  This changes only the optimizer that is being restored.
  """

  def build(
    original: patching.Function, variables: Sequence[keras.Variable]
  ) -> None:
    with tf.init_scope():
      original(variables)
      restoration.restore_existing(optimizer)

  patching.wrap(optimizer, "build", build)


def live_slot(
  optimizer: keras.Optimizer, weight: keras.Variable | None, name: str
) -> _typing.Variable:
  """Returns an optimizer's slot for a weight, or None if it has none."""
  indices = {id(w): i for i, w in enumerate(optimizer._trainable_variables)}
  if weight is None or id(weight) not in indices:
    return None
  if hasattr(optimizer, "add_slot") and name in optimizer.get_slot_names():
    try:
      return optimizer.get_slot(weight.value, name)
    except KeyError:
      return None
  for cls in type(optimizer).__mro__:
    name = SLOT_LISTS.get(cls.__name__, {}).get(name, name)
  slots = vars(optimizer).get(name)
  if isinstance(slots, list) and len(slots) == len(indices):
    return slots[indices[id(weight)]]
  return None
