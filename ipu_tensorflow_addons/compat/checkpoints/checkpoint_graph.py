"""Reads the graph of objects in a TensorFlow checkpoint.

Each object is a numbered node, and node 0 is the root. An edge has the name of
the attribute under which one object held another.
"""

from __future__ import annotations

import collections
from typing import Any, Iterator, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons.compat import keras_internals, tf_internals
from ipu_tensorflow_addons.compat.checkpoints import layer_parts

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
ROOT = 0
VARIABLE_TYPES = (keras_internals.Variable, tf.Variable)

_NOT_MODEL_PARTS = ("keras_api", "optimizer", *layer_parts.POSITIONAL_LISTS)
# What one Keras stores under these names, the other may keep elsewhere.
_NOT_WEIGHTS = (
  "_random_generator",
  "_rng",
  "layer_metrics",
  "metrics",
  "save_counter",
  "seed_generator",
  "states",
)
# A SavedModel has these lists, in which such things are mixed with weights.
_MIXED_LISTS = ("non_trainable_variables", "trainable_variables", "variables")

# By a graph model's id, its layers in the order in which Keras 2 had them.
LayerOrders = Mapping[int, Sequence[keras.Layer]]


class CheckpointGraph:
  """A checkpoint's objects.

  Attributes:
    nodes: TensorFlow's record of each object.
    values: The value of each node that is a variable.
    root: The node from which `match` starts.
  """

  def __init__(self, prefix: str, orders: LayerOrders | None = None) -> None:
    self._orders = orders or {}
    self.root = ROOT
    reader = tf.train.load_checkpoint(prefix)
    if not reader.has_tensor(GRAPH_KEY):
      raise ValueError(
        f"{prefix} is a TensorFlow 1 checkpoint, which Keras 3 cannot match to "
        "a model. Read it with tf.train.load_variable, and call `set_weights`."
      )
    proto = tf_internals.trackable_object_graph_pb2.TrackableObjectGraph
    self.nodes = proto.FromString(reader.get_tensor(GRAPH_KEY)).nodes
    self.values = {
      node_id: np.asarray(reader.get_tensor(attribute.checkpoint_key))
      for node_id, node in enumerate(self.nodes)
      for attribute in node.attributes
      if attribute.name == "VARIABLE_VALUE"
    }

  def children(self, node_id: int | None) -> dict[str, int]:
    """Returns a node's children by name. None stands for a missing node."""
    edges = () if node_id is None else self.nodes[node_id].children
    return {edge.local_name: edge.node_id for edge in edges}

  def model_parts(self, node_id: int, ignored: Sequence[str] = ()) -> set[int]:
    """Returns the nodes that a model reaches by name, but for its optimizer."""
    ignored = (*_NOT_MODEL_PARTS, *ignored)
    pending = [node_id]
    found: set[int] = set()
    while pending:
      for name, child in self.children(pending.pop()).items():
        if name not in ignored and child not in found:
          found.add(child)
          pending.append(child)
    return found

  def weights(self, node_id: int) -> set[int]:
    """Returns the nodes of a layer's or a model's weights."""
    parts = self.model_parts(node_id, (*_NOT_WEIGHTS, *_MIXED_LISTS))
    return parts.intersection(self.values)

  def describe(self, node_id: int) -> str:
    """Returns a variable's name and its key, as far as they are stored."""
    attribute = self.nodes[node_id].attributes[0]
    key = attribute.checkpoint_key.partition("/.ATTRIBUTES")[0]
    return f"{attribute.full_name} ({key})" if attribute.full_name else key

  def match(self, root: Any) -> Iterator[tuple[int, Any]]:
    """Yields pairs of a node and the live object for it, nearest first.

    It does not look inside optimizers, whose layout differs between Keras 2
    and Keras 3.
    """
    pending = collections.deque([(self.root, root)])
    seen = {id(root): root}  # Holding each object keeps its id from reuse.
    while pending:
      node_id, value = pending.popleft()
      yield node_id, value
      if isinstance(value, (keras.optimizers.Optimizer, *VARIABLE_TYPES)):
        continue
      live = tf.train.TrackableView.children(value)
      if isinstance(value, keras.Layer):
        live = layer_parts.children(value, live, self._orders.get(id(value)))
      for name, child in self.children(node_id).items():
        is_new = name in live and id(live[name]) not in seen
        if is_new and name not in layer_parts.POSITIONAL_LISTS:
          seen[id(live[name])] = live[name]
          pending.append((child, live[name]))
