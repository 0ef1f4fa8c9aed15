"""Finds where a model needs Keras's implicit masks.

A mask rides on a tensor as an attribute, so no list of a model's connections
shows it, and a layer may take one only to pass it on. The model is therefore
traced, and a mask counts as needed if some result is computed from it.
"""

from __future__ import annotations

import collections
import contextlib
from importlib import metadata
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

import tensorflow as tf
from packaging import version
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.compat import (
  KERAS_3,
  keras_internals,
  layer_calls,
  models,
)

# Whether a functional model computes its masks as operations of its own. They
# count among its layers, and are plain tensors once it has been saved.
ARE_OPERATIONS = KERAS_3 and (
  version.parse(metadata.version("keras")).release < (3, 16)
)


class Link(NamedTuple):
  """A needed mask, which passes between two calls of layers.

  Attributes:
    source: The index of the call whose output has the mask.
    target: That of the call that takes it. None is the end of the model, where
      the loss and the metrics are.
  """

  source: int
  target: int | None


def mask_of(tensor: Any) -> Nest:
  """Returns the implicit mask of a tensor, or None."""
  return getattr(tensor, "_keras_mask", None)


def may_have_masks(model: Model) -> bool:
  """Returns False if Keras's record of a model shows that it has no mask."""
  for layer in models.layers_of(model):
    has_no_record = isinstance(layer, keras.Model) and (
      keras_internals.is_subclassed(layer)
      or keras_internals.graph_inputs(layer) is None
    )
    if has_no_record:
      return True
    outputs = tf.nest.flatten([node.outputs for node in layer._inbound_nodes])
    if any(mask_of(output) is not None for output in outputs):
      return True
  return False


def links(
  model: Model,
  specs: Nest,
  layers: Sequence[Layer],
  *,
  training: bool = False,
  has_loss: bool = True,
) -> list[Link]:
  """Returns a link wherever a needed mask passes between calls, in order.

  The model is only traced, so nothing runs.

  Args:
    model: A Keras model.
    specs: The nest of its inputs' TensorSpecs.
    layers: The layer of each call that can have a stage of its own, in order.
      The links hold indices into this list.
    training: Whether to trace the model as `fit` would.
    has_loss: Whether the masks of the model's outputs are needed.
  """
  links_by_trace: list[list[Link]] = []

  def trace(inputs: Nest) -> None:
    recorder = _MaskRecorder(layers)
    results = tf.nest.flatten(recorder.record(model, inputs, training))
    if has_loss:
      results += [*map(mask_of, results), *model.losses]
    links_by_trace.append(recorder.links(results))

  with contextlib.ExitStack() as scopes:
    if not tf.distribute.has_strategy():  # `PipelineStage` needs one.
      scopes.enter_context(model.distribute_strategy.scope())
    function = tf.function(trace, jit_compile=True, autograph=False)
    function.get_concrete_function(specs)
  return links_by_trace[-1]  # If the first trace made variables, there are two.


def _implicit_mask_arguments(layer: Layer) -> set[str]:
  """Returns the arguments by which a model passes a layer its implicit masks.

  Keras 3.0 to 3.15 compute those masks again, as operations of the model. A
  layer that is not given them takes the ones that ride on its inputs.
  """
  if not ARE_OPERATIONS:
    return set()
  names = set()
  for node in getattr(layer, "_inbound_nodes", ()):
    input_masks = map(mask_of, node.input_tensors)
    mask_ids = {id(mask) for mask in input_masks if mask is not None}
    for name, value in node.arguments.kwargs.items():
      if any(id(x) in mask_ids for x in tf.nest.flatten(value)):
        names.add(name)
  return names


class _MaskRecorder(layer_calls.Recorder):
  """Records which call made each operation and each mask of a graph."""

  def __init__(self, layers: Sequence[Layer]) -> None:
    super().__init__()
    # By a layer's id, the indices of its calls that are yet to come.
    self._remaining: dict[int, list[int]] = collections.defaultdict(list)
    for index, layer in enumerate(layers):
      self._remaining[id(layer)].append(index)
    self._call_of: dict[tf.Operation, int] = {}
    self._masks: list[tf.Tensor] = []

  def is_wanted(self, layer: Layer, callers: Sequence[Layer]) -> bool:
    return bool(self._remaining.get(id(layer)))

  def run(
    self, call: layer_calls.Call, call_method: layer_calls.CallMethod
  ) -> Nest:
    index = self._remaining[id(call.layer)].pop(0)
    for name in _implicit_mask_arguments(call.layer):
      call.kwargs.pop(name, None)
    first_operation = len(self.graph.get_operations())
    outputs = super().run(call, call_method)
    if not call.is_in_control_flow:  # No stage ends inside a loop or a branch.
      for output in tf.nest.flatten(outputs):
        self._give_own_mask(output)
      operations = self.graph.get_operations()[first_operation:]
      self._call_of.update(dict.fromkeys(operations, index))
    return outputs

  def _give_own_mask(self, output: Any) -> None:
    """Replaces an output's mask with a copy, in case it was only passed on."""
    if not isinstance(output, tf.Tensor) or mask_of(output) is None:
      return
    output._keras_mask = tf.nest.map_structure(
      lambda mask: None if mask is None else tf.identity(mask), mask_of(output)
    )
    self._masks += self._tensors_in_graph(mask_of(output))

  def _tensors_in_graph(self, nest: Nest) -> list[tf.Tensor]:
    tensors = layer_calls.symbolic_tensors(nest)
    return [tensor for tensor in tensors if tensor.graph is self.graph]

  def links(self, results: Iterable[Any]) -> list[Link]:
    """Returns the links that the results need, or that change some state."""
    ends = {tensor.op for tensor in self._tensors_in_graph(list(results))}
    stateful = [
      op for op in self.graph.get_operations() if op.op_def.is_stateful
    ]
    needed = layer_calls.ancestors([*ends, *stateful])
    found = {
      Link(self._call_of[mask.op], target)
      for mask in self._masks
      for target in self._targets(mask, needed, ends)
    }
    return sorted(found, key=lambda x: (x.source, x.target is None, x.target))

  def _targets(
    self, mask: tf.Tensor, needed: set[tf.Operation], ends: set[tf.Operation]
  ) -> Iterator[int | None]:
    """Yields the index of each call that uses a mask, or None for the results.

    It follows the mask through whatever the model computes between its layers.

    Args:
      mask: The mask of a call's output.
      needed: The operations that have an effect.
      ends: The operations that make the model's results.
    """
    pending = [mask.op]
    seen: set[tf.Operation] = set()
    while pending:
      op = pending.pop()
      if op in ends:
        yield None
      users = {user for output in op.outputs for user in output.consumers()}
      for user in (users & needed) - seen:
        seen.add(user)
        if user in self._call_of:
          yield self._call_of[user]
        else:
          pending.append(user)
