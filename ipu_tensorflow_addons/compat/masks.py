"""Finds where a model needs Keras's implicit masks.

A mask rides on a tensor as an attribute, so no list of a model's connections
shows it, and a layer may take one only to pass it on. The model is therefore
traced, and a mask counts as needed if some result is computed from it.
"""

from __future__ import annotations

import collections
import contextlib
from importlib import metadata
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence
from unittest import mock

import tensorflow as tf
from packaging import version
from tensorflow import keras
from tensorflow.python.autograph.core import ag_ctx

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, models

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


def mask_of(tensor: Any) -> Any:
  """Returns the implicit mask of a tensor, or None."""
  return getattr(tensor, "_keras_mask", None)


def may_have_masks(model: Any) -> bool:
  """Returns False if Keras's record of a model shows that it has no mask."""
  for layer in models.layers_of(model):
    if isinstance(layer, keras.Model) and (
      keras_internals.is_subclassed(layer)
      or keras_internals.graph_inputs(layer) is None
    ):
      return True
    outputs = tf.nest.flatten([node.outputs for node in layer._inbound_nodes])
    if any(mask_of(output) is not None for output in outputs):
      return True
  return False


def links(
  model: Any,
  specs: Any,
  calls: Sequence[Any],
  *,
  training: bool = False,
  has_loss: bool = True,
) -> list[Link]:
  """Returns each passage of a needed mask, in order. It runs nothing.

  Args:
    model: A Keras model.
    specs: The nest of its inputs' TensorSpecs.
    calls: The layer of each call that can have a stage of its own, in order.
    training: Whether to trace the model as `fit` would.
    has_loss: Whether the masks of the model's outputs are needed.
  """
  found: list[Link] = []

  def trace(inputs: Any) -> None:
    recorder = _Recorder(calls)
    recording = recorder.around(keras.layers.Layer.__call__)
    # As in `predict`, Keras 2 then lets a layer's `if` take a tensor.
    autograph = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    with mock.patch.object(
      keras.layers.Layer, "__call__", recording
    ), autograph:
      results = tf.nest.flatten(model(inputs, training=training))
    if has_loss:
      results += [*map(mask_of, results), *model.losses]
    found[:] = recorder.links(results)

  with contextlib.ExitStack() as scopes:
    if not tf.distribute.has_strategy():  # `PipelineStage` needs one.
      scopes.enter_context(model.distribute_strategy.scope())
    function = tf.function(trace, jit_compile=True, autograph=False)
    function.get_concrete_function(specs)
  return found


def _masks_that_keras_filled_in(layer: Any) -> set[str]:
  """Returns the arguments by which a model passes a layer its implicit masks.

  Keras 3.0 to 3.15 compute those masks again, as operations of the model. A
  layer that is not given them takes the ones that ride on its inputs.
  """
  if not ARE_OPERATIONS:
    return set()
  names = set()
  for node in getattr(layer, "_inbound_nodes", ()):
    masks = {id(mask_of(x)) for x in node.input_tensors} - {id(None)}
    names |= {
      name
      for name, value in node.arguments.kwargs.items()
      if masks & set(map(id, tf.nest.flatten(value)))
    }
  return names


class _Recorder:
  """Notes which call made each operation and mask of the current graph."""

  def __init__(self, calls: Sequence[Any]) -> None:
    self._graph = tf.compat.v1.get_default_graph()
    self._indices: dict[int, list[int]] = collections.defaultdict(list)
    for index, layer in enumerate(calls):
      self._indices[id(layer)].append(index)
    self._is_in_call = False
    self._makers: dict[tf.Operation, int] = {}
    self._masks: list[tf.Tensor] = []

  def around(self, original: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a `Layer.__call__` that records."""

    def recording(layer: Any, *args: Any, **kwargs: Any) -> Any:
      graph = outer = tf.compat.v1.get_default_graph()
      while getattr(outer, "is_control_flow_graph", False):
        outer = outer.outer_graph
      if (
        outer is not self._graph
        or self._is_in_call
        or not self._indices.get(id(layer))
        # A Sequential may call its layers symbolically, to build itself again.
        or any(
          isinstance(x, keras_internals.KerasTensor)
          for x in tf.nest.flatten(args)
        )
      ):
        return original(layer, *args, **kwargs)

      index = self._indices[id(layer)].pop(0)
      filled_in = _masks_that_keras_filled_in(layer)
      kwargs = {key: kwargs[key] for key in kwargs if key not in filled_in}
      first = len(self._graph.get_operations())
      self._is_in_call = True
      try:
        outputs = original(layer, *args, **kwargs)
      finally:
        self._is_in_call = False
      if graph is self._graph:  # No stage ends inside a loop or a branch.
        outputs = tf.nest.map_structure(self._with_own_mask, outputs)
        made = self._graph.get_operations()[first:]
        self._makers.update(dict.fromkeys(made, index))
      return outputs

    return recording

  def _with_own_mask(self, output: Any) -> Any:
    """Copies an output and its mask, since the call may only pass them on."""
    if not isinstance(output, tf.Tensor) or mask_of(output) is None:
      return output
    copy = tf.identity(output)
    copy._keras_mask = tf.nest.map_structure(
      lambda mask: None if mask is None else tf.identity(mask), mask_of(output)
    )
    self._masks += self._own(tf.nest.flatten(copy._keras_mask))
    return copy

  def _own(self, values: Iterable[Any]) -> list[tf.Tensor]:
    """Returns those of the values that are tensors of the graph."""
    tensors = tf.nest.flatten(list(values), expand_composites=True)
    return [
      x
      for x in tensors
      if isinstance(x, tf.Tensor) and getattr(x, "graph", None) is self._graph
    ]

  def links(self, results: Iterable[Any]) -> list[Link]:
    """Returns the links that the results need, or that change some state."""
    ends = {tensor.op for tensor in self._own(results)}
    needed = set()
    pending = [
      *ends,
      *(op for op in self._graph.get_operations() if op.op_def.is_stateful),
    ]
    while pending:
      op = pending.pop()
      if op not in needed:
        needed.add(op)
        pending += [tensor.op for tensor in op.inputs]

    found = {
      Link(self._makers[mask.op], target)
      for mask in self._masks
      for target in self._targets(mask, needed, ends)
    }
    return sorted(found, key=lambda x: (x.source, x.target is None, x.target))

  def _targets(
    self, mask: tf.Tensor, needed: set[tf.Operation], ends: set[tf.Operation]
  ) -> Iterator[int | None]:
    """Follows a mask through what the model does between its layers."""
    pending = [mask.op]
    seen: set[tf.Operation] = set()
    while pending:
      op = pending.pop()
      if op in ends:
        yield None
      users = {user for output in op.outputs for user in output.consumers()}
      for user in (users & needed) - seen:
        seen.add(user)
        if user in self._makers:
          yield self._makers[user]
        else:
          pending.append(user)
