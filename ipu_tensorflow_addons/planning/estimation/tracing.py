"""Traces a model's inference, and finds each call of a layer in the graph."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from typing import Any, Callable, Container, Iterable, Sequence
from unittest import mock

import tensorflow as tf
from tensorflow import keras
from tensorflow.python.autograph.core import ag_ctx

from ipu_tensorflow_addons.compat import keras_internals


@dataclasses.dataclass
class Call:
  """A call of a layer that is not itself a model.

  Attributes:
    path: The layer's name, after those of the nested models that hold it.
    arguments: The positional and the keyword arguments.
    outputs: The tensors that it returned.
    operations: Those that it made, and before them any that the model made for
      its arguments, outside every layer. They are in order.
    taken: The tensors of earlier calls, or inputs, that it needs.
    made: Its tensors that later calls may take.
  """

  layer: Any
  path: str
  arguments: tuple[Any, dict[str, Any]]
  outputs: list[tf.Tensor]
  operations: list[tf.Operation] = dataclasses.field(default_factory=list)
  taken: list[tf.Tensor] = dataclasses.field(default_factory=list)
  made: list[tf.Tensor] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Trace:
  """`calls` is in the order of `get_pipeline_stage_assignment`."""

  graph: Any
  inputs: list[tf.Tensor]
  outputs: list[tf.Tensor]
  calls: list[Call]


def _tensors(nest: Any) -> list[tf.Tensor]:
  flat = tf.nest.flatten(nest, expand_composites=True)
  # A value that was fixed before tracing belongs to no operation.
  return [
    x for x in flat if isinstance(x, tf.Tensor) and not hasattr(x, "numpy")
  ]


def _distinct(value: Any) -> Any:
  """A layer may return its input, which must count as a new tensor."""
  if not isinstance(value, tf.Tensor):
    return value
  copy = tf.identity(value)
  if getattr(value, "_keras_mask", None) is not None:
    copy._keras_mask = value._keras_mask
  return copy


class _Recorder:
  """Notes the calls that models make in the current graph."""

  def __init__(self) -> None:
    self.calls: list[Call] = []
    self._graph = tf.compat.v1.get_default_graph()
    self._entered: list[Any] = []

  def _is_a_models_call(self, layer: Any) -> bool:
    return (
      bool(self._entered)
      and all(isinstance(outer, keras.Model) for outer in self._entered)
      and not isinstance(layer, (keras.Model, keras.layers.InputLayer))
      # Keras 3's operations count only as nodes of a functional model.
      and (
        isinstance(layer, keras.layers.Layer)
        or isinstance(self._entered[-1], keras_internals.Functional)
      )
    )

  def around(self, original: Callable[..., Any]) -> Callable[..., Any]:
    def recording(layer: Any, *args: Any, **kwargs: Any) -> Any:
      graph = outer = tf.compat.v1.get_default_graph()
      while getattr(outer, "is_control_flow_graph", False):
        outer = outer.outer_graph
      # A tf.function may have been traced before, so its calls never count.
      if outer is not self._graph or any(layer is e for e in self._entered):
        return original(layer, *args, **kwargs)
      # A Sequential may call its layers symbolically, to build itself again.
      is_wanted = self._is_a_models_call(layer) and not any(
        isinstance(x, keras_internals.KerasTensor)
        for x in tf.nest.flatten(args)
      )
      self._entered.append(layer)
      try:
        outputs = original(layer, *args, **kwargs)
        path = "/".join(entered.name for entered in self._entered[1:])
      finally:
        self._entered.pop()
      if is_wanted and graph is self._graph:
        outputs = tf.nest.map_structure(_distinct, outputs)
        self.calls.append(Call(layer, path, (args, kwargs), _tensors(outputs)))
      elif is_wanted:  # Its loop or branch is one operation, of a later call.
        self.calls.append(Call(layer, path, (args, kwargs), []))
      return outputs

    return recording


def ancestors(
  tensors: Iterable[tf.Tensor], known: Container[tf.Operation] = ()
) -> set[tf.Operation]:
  """Returns the operations that these need, as far back as `known` ones."""
  pending, found = [tensor.op for tensor in tensors], set()
  while pending:
    op = pending.pop()
    if op not in found and op not in known:
      found.add(op)
      pending += [tensor.op for tensor in op.inputs]
  return found


def _share_out(trace: Trace) -> None:
  """Gives each operation to the first call that needs it."""
  order = {op: n for n, op in enumerate(trace.graph.get_operations())}
  owned = {tensor.op for tensor in trace.inputs}

  def claim(call: Call, tensors: Sequence[tf.Tensor]) -> list[tf.Operation]:
    operations = sorted(ancestors(tensors, owned), key=order.__getitem__)
    owned.update(operations)
    call.operations += operations
    return operations

  def prepare(call: Call, tensors: Sequence[tf.Tensor]) -> None:
    loose = claim(call, tensors)
    call.made += [tensor for op in loose for tensor in op.outputs]
    own = set(call.operations)
    needed = [*tensors, *(tensor for op in loose for tensor in op.inputs)]
    call.taken += [tensor for tensor in needed if tensor.op not in own]

  for call in trace.calls:
    prepare(call, [x for x in _tensors(call.arguments) if x.op in order])
    claim(call, call.outputs)
    call.made += call.outputs
  # What a model does after its last layer is part of that call.
  prepare(trace.calls[-1], [x for x in trace.outputs if x.op not in owned])


def trace(model: Any, specs: Any) -> Trace:
  """Runs nothing. `specs` is the nest of the inputs' TensorSpecs."""
  traces: list[Trace] = []

  def infer(inputs: Any) -> None:
    recorder = _Recorder()
    with contextlib.ExitStack() as patches:
      for cls in {keras.layers.Layer, keras_internals.Operation}:
        recording = recorder.around(cls.__call__)
        patches.enter_context(mock.patch.object(cls, "__call__", recording))
      # As in `predict`, Keras 2 then lets a layer's `if` take a tensor.
      patches.enter_context(ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED))
      outputs = model(inputs, training=False)
    graph = tf.compat.v1.get_default_graph()
    traces.append(
      Trace(graph, _tensors(inputs), _tensors(outputs), recorder.calls)
    )

  # An IPU compiles the whole graph, and has no use for kernels tuned to a CPU.
  function = tf.function(infer, jit_compile=True, autograph=False)
  with mock.patch.dict(os.environ, IPU_ADDONS_XLA="never"):
    function.get_concrete_function(specs)
  last = traces[-1]  # If the first made variables, there are two.
  if not last.calls:
    raise ValueError(
      f"The model {model.name} calls no layer that a stage could begin with. "
      "Call layers from its `call`, outside any tf.function."
    )
  _share_out(last)
  return last
