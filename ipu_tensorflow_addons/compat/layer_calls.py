"""Records the calls of layers that a model makes while it is traced.

A subclassed model keeps no list of its calls, and no model says which
operations belong to which call. Pipeline stages, the planner's estimates and
the search for masks all need one or the other, so each has a subclass of
`Recorder`.
"""

from __future__ import annotations

import abc
import contextlib
import dataclasses
from typing import Any, Callable, Container, Iterable, Iterator, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Layer, Nest
from ipu_tensorflow_addons.compat import (
  KERAS_3,
  keras_internals,
  patching,
  tf_internals,
)

# Keras's own `__call__`, which takes the layer and then its arguments.
CallMethod = Callable[..., Nest]


@dataclasses.dataclass(eq=False)
class Call:
  """One call of a layer.

  Attributes:
    layer: The layer or, on Keras 3, the operation.
    callers: The layers whose calls enclose this one, the whole model first.
    args: The positional arguments.
    kwargs: The keyword arguments.
    is_in_control_flow: Whether it is in the body of a loop or a branch, and so
      in a graph of its own.
    outputs: The symbolic tensors that it returned.
  """

  layer: Layer
  callers: tuple[Layer, ...]
  args: tuple[Any, ...]
  kwargs: dict[str, Any]
  is_in_control_flow: bool
  outputs: list[tf.Tensor] = dataclasses.field(default_factory=list)


class Recorder(abc.ABC):
  """Records some of the calls in the graph that is being traced.

  Make it inside the traced function, and then call `record`. Three kinds of
  call are never recorded:

  - those inside a recorded call;
  - those inside another `tf.function`, which runs no Python if it happens to
    have been traced before;
  - those on Keras's symbolic tensors, by which a Sequential rebuilds itself.

  Attributes:
    graph: The graph that is being traced.
    calls: The recorded calls, in order.
  """

  def __init__(self) -> None:
    self.graph = tf.compat.v1.get_default_graph()
    self.calls: list[Call] = []
    self._callers: list[Layer] = []
    self._is_in_recorded_call = False

  @abc.abstractmethod
  def is_wanted(self, layer: Layer, callers: Sequence[Layer]) -> bool:
    """Returns whether to record a call, given the layers that enclose it."""

  def run(self, call: Call, call_method: CallMethod) -> Nest:
    """Makes a wanted call, and returns its outputs. Subclasses may extend it.

    The outputs are copied, because a layer may return its input, and each
    tensor must come from only one call.
    """
    outputs = call_method(call.layer, *call.args, **call.kwargs)
    if call.is_in_control_flow:
      return outputs
    return tf.nest.map_structure(_copy_with_mask, outputs)

  def record(
    self, model: Callable[..., Nest], inputs: Nest, training: bool = False
  ) -> Nest:
    """Calls a model, adds to `calls`, and returns the model's outputs."""
    with self.recording():
      return model(inputs, training=training)

  @contextlib.contextmanager
  def recording(self) -> Iterator[None]:
    """Adds to `calls` those that are made inside."""
    ag_ctx = tf_internals.ag_ctx
    # As in `predict`, Keras 2 then lets a layer's `if` take a tensor.
    autograph = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    layers = record_layer_calls.applied(recorder=self)
    operations = record_operation_calls.applied(recorder=self)
    with autograph, layers, operations:
      yield

  def intercept(
    self,
    call_method: CallMethod,
    layer: Layer,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
  ) -> Nest:
    """Makes any call of a layer, and records it if it is wanted."""
    graph = tf.compat.v1.get_default_graph()
    if (
      _outside_control_flow(graph) is not self.graph
      or self._is_in_recorded_call
      # Keras 3's `Layer.__call__` goes on to `Operation.__call__`.
      or any(layer is caller for caller in self._callers)
    ):
      return call_method(layer, *args, **kwargs)

    callers = tuple(self._callers)
    self._callers.append(layer)
    try:
      if _has_keras_tensors(args) or not self.is_wanted(layer, callers):
        return call_method(layer, *args, **kwargs)
      self._is_in_recorded_call = True
      call = Call(layer, callers, args, kwargs, graph is not self.graph)
      outputs = self.run(call, call_method)
      call.outputs = symbolic_tensors(outputs)
      self.calls.append(call)
      return outputs
    finally:
      self._is_in_recorded_call = False
      self._callers.pop()


@patching.wraps("keras.layers.Layer.__call__", temporary=True)
def record_layer_calls(
  call_method: CallMethod,
  layer: Layer,
  /,
  *args: Any,
  recorder: Recorder,
  **kwargs: Any,
) -> Nest:
  """Keras has no hook that shows which layers a model calls as it is traced."""
  return recorder.intercept(call_method, layer, args, kwargs)


@patching.wraps("keras.Operation.__call__", when=KERAS_3, temporary=True)
def record_operation_calls(
  call_method: CallMethod,
  operation: Layer,
  /,
  *args: Any,
  recorder: Recorder,
  **kwargs: Any,
) -> Nest:
  """A functional model on Keras 3 also has operations, which are not layers."""
  return recorder.intercept(call_method, operation, args, kwargs)


@patching.wraps("tf_internals.def_function.Function.__call__", temporary=True)
def inline_tf_functions(
  _call: Callable[..., Nest], function: Any, /, *args: Any, **kwargs: Any
) -> Nest:
  """A `tf.function` hides its calls of layers, so a search runs its Python.

  It runs none if it has been traced before, and is locked while it is being
  traced.
  """
  python_function = function.python_function
  if function._autograph:
    ag_ctx = tf_internals.ag_ctx
    python_function = tf_internals.autograph_api.tf_convert(
      python_function, ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    )
  return python_function(*args, **kwargs)


def symbolic_tensors(nest: Nest) -> list[tf.Tensor]:
  """Returns the tensors in a nest that belong to an operation of a graph."""
  values = tf.nest.flatten(nest, expand_composites=True)
  return [
    x for x in values if isinstance(x, tf.Tensor) and not hasattr(x, "numpy")
  ]


def ancestors(
  operations: Iterable[tf.Operation], known: Container[tf.Operation] = ()
) -> set[tf.Operation]:
  """Returns some operations and all that they need, short of `known` ones."""
  pending = list(operations)
  found = set()
  while pending:
    op = pending.pop()
    if op not in found and op not in known:
      found.add(op)
      pending += [tensor.op for tensor in op.inputs]
  return found


def _copy_with_mask(value: Any) -> Any:
  if not isinstance(value, tf.Tensor):
    return value
  copy = tf.identity(value)
  if getattr(value, "_keras_mask", None) is not None:
    copy._keras_mask = value._keras_mask
  return copy


def _has_keras_tensors(nest: Nest) -> bool:
  values = tf.nest.flatten(nest)
  return any(isinstance(x, keras_internals.KerasTensor) for x in values)


def _outside_control_flow(graph: tf.Graph) -> tf.Graph:
  """Returns the graph itself, or that which holds it as a loop or a branch."""
  while getattr(graph, "is_control_flow_graph", False):
    graph = graph.outer_graph
  return graph
