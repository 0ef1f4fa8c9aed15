"""Restores Keras 3 layers and models from a checkpoint, as Keras 2 does.

TensorFlow matches a checkpoint's objects to a program's by name, and skips in
silence whatever does not match. Here each weight must have a stored value.
TensorFlow also cannot restore a weight that Keras 3 has yet to build.
"""

from __future__ import annotations

import collections
import contextlib
from typing import Any, Callable, Iterator

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import building
from ipu_tensorflow_addons.compat.checkpoints import (
  checkpoint_graph,
  optimizer_restoration,
)
from ipu_tensorflow_addons.compat.keras2 import adaptation, dropped_masks, marks

# The entry of a model's `vars` that waits for the model to be compiled.
_PENDING_OPTIMIZER = "_pending_optimizer_restoration"

_MAX_PROBLEMS_SHOWN = 3


class Restoration:
  """Restores objects from a checkpoint, now or as they are built.

  It also stands for the status that Keras 2's `load_weights` returns.

  Attributes:
    graph: The checkpoint.

  Args:
    prefix: The checkpoint's path, without the suffixes of its files.
    root: The object that matches the checkpoint's root.
    on_mismatch: Is given a message if weights do not fit. If it returns, the
      other weights are restored.
    orders: How Keras 2 ordered the layers of any models, if the file's own
      config built them. They then compute as Keras 2's already.
  """

  def __init__(
    self,
    prefix: str,
    root: Any,
    on_mismatch: Callable[[str], Any],
    orders: checkpoint_graph.LayerOrders | None = None,
  ) -> None:
    self._prefix = prefix
    self._root = root
    self._on_mismatch = on_mismatch
    self.graph = checkpoint_graph.CheckpointGraph(prefix, orders)
    # The weights that have been restored, by their ids and by their nodes.
    self._restored: dict[int, keras.Variable] = {}
    self._weights_by_node: dict[int, keras.Variable] = {}
    self._problems: list[str] = []
    self._needs_adapting = orders is None
    self._release = marks.release_of_checkpoint(self.graph.nodes)
    self._models: list[keras.Layer] = []

  def refuse_doubts(self) -> None:
    """Raises what `restore_all` would, if the weights' meaning is in doubt."""
    if self._release is not None:
      for layer in self._outermost_layers():
        dropped_masks.refuse_doubt(layer, self._release)
        adaptation.refuse_unknown_meanings(layer)

  def _outermost_layers(self) -> list[keras.Layer]:
    matched = self.graph.match(self._root)
    layers = [value for _, value in matched if isinstance(value, keras.Layer)]
    nested = {id(part) for layer in layers for part in layer._layers}
    return [layer for layer in layers if id(layer) not in nested]

  def restore_all(self) -> None:
    """Restores every layer and optimizer that the root holds."""
    matched = list(self.graph.match(self._root))
    for layer in self._outermost_layers():
      cancel_deferred_reads(layer)
      self.restore_weights(layer)

    optimizers_of_models = set()
    for node_id, value in matched:
      if isinstance(value, keras.Model):
        self.restore_optimizer_of(value, node_id)
        optimizers_of_models.add(id(getattr(value, "optimizer", None)))
    for node_id, value in matched:
      is_optimizer = isinstance(value, keras.Optimizer)
      if is_optimizer and id(value) not in optimizers_of_models:
        self.of_optimizer(node_id).restore(value)

  # Weights.

  def restore_weights(
    self, layer: keras.Layer, needing_all: bool = False
  ) -> bool:
    """Restores a layer's weights now, and those made later as they are built.

    Args:
      layer: The root, or a layer or model that it holds.
      needing_all: Whether a stored weight that nothing takes is a mismatch too.

    Returns:
      Whether each weight so far had a stored value of its shape.
    """
    nodes_of_variables = self._nodes_of_variables()
    fitting, problems = [], []
    for weight in layer.weights:
      if id(weight) in self._restored:
        continue
      nodes = nodes_of_variables[_storage_id(weight)]
      shape = self.graph.values[nodes[0]].shape if nodes else None
      if shape is None:
        problems.append(f"{weight.path} is not there")
      elif shape != tuple(weight.shape):
        problems.append(f"{weight.path} is {shape} there, not {weight.shape}")
      else:
        fitting.append((weight, nodes))
    if needing_all:
      problems += [f"nothing takes {name}" for name in self._unused()]
    if problems:
      self._report(layer, problems)

    with self._adapting(layer):
      for weight, nodes in fitting:
        building.assign_now(weight, self.graph.values[nodes[0]])
        self._restored[id(weight)] = weight
        self._weights_by_node.update(dict.fromkeys(nodes, weight))
    for part in layer._flatten_layers():
      if part.built and hasattr(part, "finalize_state"):
        with tf.init_scope():
          part.finalize_state()  # Such a layer keeps a copy of its statistics.
    self._wait_for_builds(layer)
    return not problems

  @contextlib.contextmanager
  def _adapting(self, layer: keras.Layer) -> Iterator[None]:
    """Has a layer's whole model compute as the Keras that trained it did."""
    if not self._needs_adapting:
      yield
      return
    model = next((x for x in self._models if _holds(x, layer)), layer)
    if model is layer:
      self._models.append(layer)
    if self._release is not None:
      dropped_masks.refuse_doubt(model, self._release)
      with adaptation.loading(model, self._release):
        yield
      dropped_masks.watch(model, self._release)
      return
    yield
    stored = [
      (value, marks.among_edges(self.graph.children(node_id)))
      for node_id, value in self.graph.match(self._root)
      if isinstance(value, keras.Layer)
    ]
    marks.restore(stored)

  def _nodes_of_variables(self) -> dict[int, list[int]]:
    """Returns each variable's nodes, the best first, by its `_storage_id`."""
    graph, nodes = self.graph, collections.defaultdict(list)
    matched = list(graph.match(self._root))
    for node_id, value in matched:
      is_variable = isinstance(value, checkpoint_graph.VARIABLE_TYPES)
      if is_variable and node_id in graph.values:
        nodes[_storage_id(value)].append(node_id)
    # Unpatched Keras 3 stores a layer that is in a list only by way of the
    # optimizer's list of the trainable weights.
    for node_id, value in matched:
      if not isinstance(value, keras.Layer):
        continue
      optimizer = graph.children(graph.children(node_id).get("optimizer"))
      listed = graph.children(optimizer.get("_trainable_variables")).values()
      if listed and len(listed) == len(value.trainable_weights):
        named = graph.model_parts(node_id)
        for weight, weight_node in zip(value.trainable_weights, listed):
          if weight_node not in named:
            nodes[_storage_id(weight)].append(weight_node)
    return nodes

  def _unused(self) -> list[str]:
    """Names the stored weights that nothing can take, now or when built."""
    graph = self.graph
    unused = graph.weights(graph.root)
    unused.difference_update(*self._nodes_of_variables().values())
    for node_id, value in graph.match(self._root):
      if isinstance(value, keras.Optimizer) or _is_unbuilt(value):
        unused -= graph.model_parts(node_id)
    return [graph.describe(node_id) for node_id in sorted(unused)]

  def restore_states(self) -> None:
    """Restores the variables that are not weights, such as an RNN's states."""
    for node_id, value in self.graph.match(self._root):
      stored = self.graph.values.get(node_id)
      is_variable = isinstance(value, checkpoint_graph.VARIABLE_TYPES)
      if (
        is_variable
        and node_id not in self._weights_by_node
        and stored is not None
        and stored.shape == tuple(value.shape)
      ):
        building.assign_now(value, stored)

  def _report(self, layer: keras.Layer, problems: list[str]) -> None:
    self._problems += problems
    summary = "; ".join(problems[:_MAX_PROBLEMS_SHOWN])
    if len(problems) > _MAX_PROBLEMS_SHOWN:
      summary += f", and {len(problems) - _MAX_PROBLEMS_SHOWN} more"
    self._on_mismatch(
      f"The checkpoint {self._prefix} does not fit {layer.name}: {summary}."
    )

  def _wait_for_builds(self, layer: keras.Layer) -> None:
    if not layer.built:
      building.after_build(layer, self.restore_weights)
    # A Sequential model numbers its layers only once all are built.
    if layer.built or not isinstance(layer, keras.Sequential):
      for part in layer._layers:
        self._wait_for_builds(part)

  # Optimizers.

  def restore_optimizer_of(self, model: keras.Model, node_id: int) -> None:
    """Restores a model's optimizer, or the one that it next compiles with."""
    optimizer_node = self.graph.children(node_id).get("optimizer")
    if optimizer_node is None:
      return
    optimizer = getattr(model, "optimizer", None)
    if optimizer is None:
      vars(model)[_PENDING_OPTIMIZER] = self, node_id
      return
    restoration = self.of_optimizer(optimizer_node)
    restoration.restore(optimizer)
    # Saving before the next step would otherwise leave out the slots.
    is_built = all(layer.built for layer in model._flatten_layers())
    if is_built and not optimizer.built and restoration.has_slots():
      with model.distribute_strategy.scope():
        restoration.build(optimizer, model)

  def of_optimizer(
    self, node_id: int
  ) -> optimizer_restoration.OptimizerRestoration:
    """Returns what restores the optimizer at a node, for the weights so far."""
    return optimizer_restoration.OptimizerRestoration(
      self.graph, node_id, self._weights_by_node
    )

  # The methods of the status that TensorFlow returns from a checkpoint.

  def expect_partial(self) -> Restoration:
    return self

  def assert_existing_objects_matched(self) -> Restoration:
    """Raises unless each weight so far has been restored."""
    if self._problems:
      raise AssertionError(f"In {self._prefix}, {'; '.join(self._problems)}.")
    return self

  def assert_nontrivial_match(self) -> Restoration:
    """Raises unless some weight has been restored."""
    if not self._weights_by_node:
      raise AssertionError(f"No weight has been restored from {self._prefix}.")
    return self

  def assert_consumed(self) -> Restoration:
    """Raises unless the model's weights and the stored ones all match."""
    if unused := self._unused():
      raise AssertionError(
        f"Nothing has taken {unused[0]} from {self._prefix}."
      )
    return self.assert_existing_objects_matched()


def restore_pending_optimizer(model: keras.Model) -> None:
  """Restores a model's new optimizer, if a checkpoint has waited for one."""
  if _PENDING_OPTIMIZER in vars(model):
    restoration, node_id = vars(model).pop(_PENDING_OPTIMIZER)
    restoration.restore_optimizer_of(model, node_id)


def cancel_deferred_reads(layer: keras.Layer) -> None:
  """Keeps TensorFlow from restoring later, which would break the build."""
  for part in layer._flatten_layers():
    part._maybe_initialize_trackable()
    part._deferred_dependencies.clear()


def _holds(model: keras.Layer, layer: keras.Layer) -> bool:
  return any(part is layer for part in model._flatten_layers())


def _is_unbuilt(value: Any) -> bool:
  """Returns whether this is a layer that may yet make weights."""
  if isinstance(value, keras.Sequential):  # It numbers only those with weights.
    return not all(part.built for part in (value, *value.layers))
  return isinstance(value, keras.Layer) and not value.built


def _storage_id(variable: _typing.Variable) -> int:
  """Returns an id that a Keras variable shares with TensorFlow's inside it."""
  inner = vars(variable).get("_value")
  return id(variable if inner is None else inner)
