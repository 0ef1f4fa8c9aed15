"""Lists the calls of layers in a model, with the stages of their scopes."""

from __future__ import annotations

import dataclasses
import threading
from typing import Any, Callable

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import keras_internals
from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.ipu import ipu_strategy
from ipu_tensorflow_addons.ipu_model.runtime import replicas


@dataclasses.dataclass(eq=False)
class Call:
  layer: Any
  node_index: int
  stage: int | None
  parents: list[Call] = dataclasses.field(default_factory=list)
  # For a nested model, the calls inside.
  inner: list[Call] | None = None


class _Context(threading.local):
  stage: int | None = None
  recorder: _Recorder | None = None


_context = _Context()


class PipelineStage:
  """A scope that puts the layers made or called inside on a pipeline stage."""

  def __init__(self, stage: int) -> None:
    self._stage = stage

  def __enter__(self) -> PipelineStage:
    if self._stage < 0:
      raise ValueError(
        f"{self._stage} is not a valid pipeline stage. The first is 0."
      )
    if not ipu_strategy.current():
      raise RuntimeError(
        "PipelineStage may only be used in an IPUStrategy's scope."
      )
    if _context.stage is not None:
      raise RuntimeError("Pipeline stages must not be nested.")
    _context.stage = self._stage
    return self

  def __exit__(self, *_: Any) -> None:
    _context.stage = None


def _stage(*owners: Any) -> int | None:
  stages = (vars(owner).get("_ipu_stage") for owner in owners)
  return next((stage for stage in stages if stage is not None), None)


def of(model: Any, inputs: Any = None) -> list[Call]:
  """Returns the calls in order. A subclassed model is traced on `inputs`."""
  if isinstance(model, keras.Sequential):
    return [_with_inner(Call(layer, 0, None)) for layer in model.layers]
  if keras_internals.is_subclassed(model):
    return _traced(model, inputs)
  calls: dict[int, Call] = {}
  for depth in sorted(model._nodes_by_depth, reverse=True):
    for node in model._nodes_by_depth[depth]:
      layer = keras_internals.layer_of(node)
      if not isinstance(layer, keras.layers.InputLayer):
        parents = [calls[id(p)] for p in node.parent_nodes if id(p) in calls]
        index = layer._inbound_nodes.index(node)
        calls[id(node)] = _with_inner(
          Call(layer, index, _stage(node, layer), parents)
        )
  return list(calls.values())


def inbound_layers(model: Any, call: Call) -> list[Any]:
  """Returns the layers that feed a call, a functional model's inputs too."""
  if isinstance(model, keras.Sequential) or keras_internals.is_subclassed(
    model
  ):
    return [parent.layer for parent in call.parents]
  node = call.layer._inbound_nodes[call.node_index]
  return [keras_internals.layer_of(parent) for parent in node.parent_nodes]


def _with_inner(call: Call) -> Call:
  layer = call.layer
  if isinstance(layer, keras.Model) and (
    not keras_internals.is_subclassed(layer)
    or keras_internals.input_specs(layer) is not None
  ):
    call.inner = of(layer)
    for inner in call.inner:
      inner.stage = call.stage if inner.stage is None else inner.stage
  return call


class _Recorder:
  """Notes the outermost calls of layers, and which made each tensor."""

  def __init__(self, model: Any) -> None:
    self._model = model
    self.calls: list[Call] = []
    self._makers: dict[tf.Operation, Call] = {}

  def record(self, layer: Any, arguments: Any, run: Callable[[], Any]) -> Any:
    if layer is self._model:
      return run()
    stage = _stage(layer) if _context.stage is None else _context.stage
    index = sum(call.layer is layer for call in self.calls)
    call = Call(layer, index, stage, self._sources(arguments))
    scope, _context.recorder, _context.stage = _context.stage, None, None
    try:
      outputs = run()
      self.calls.append(_with_inner(call))
    finally:
      _context.recorder, _context.stage = self, scope
    self._makers.update((op, call) for op in _operations(outputs))
    return outputs

  def _sources(self, arguments: Any) -> list[Call]:
    pending, seen, sources = _operations(arguments), set(), []
    while pending:
      op = pending.pop()
      if op not in seen:
        seen.add(op)
        if op in self._makers:
          sources.append(self._makers[op])
        else:
          pending += [tensor.op for tensor in op.inputs]
    return list(dict.fromkeys(sources))


def _operations(values: Any) -> list[tf.Operation]:
  tensors = (x for x in tf.nest.flatten(values) if isinstance(x, tf.Tensor))
  return [tensor.op for tensor in tensors if not hasattr(tensor, "numpy")]


def _traced(model: Any, inputs: Any) -> list[Call]:
  inputs = keras_internals.input_specs(model) if inputs is None else inputs
  if inputs is None:
    raise RuntimeError(
      f"The model {model.name} has not been built yet. Call `build` with the "
      "shape of its inputs."
    )

  def trace(recorder: _Recorder | None) -> None:
    # Not `call`: `__call__` builds the model and casts its inputs.
    def run(inputs: Any) -> None:
      replicas.with_autograph(model)(inputs, training=False)

    earlier, _context.recorder = _context.recorder, recorder
    try:
      replicas.trace_once(run, inputs)
    finally:
      _context.recorder = earlier

  recorder = _Recorder(model)
  with (ipu_strategy.current() or model.distribute_strategy).scope():
    if not model.built:  # Building may call the layers too.
      trace(None)
    trace(recorder)
  return recorder.calls


def install() -> None:
  def remember_stage(
    original: Callable[..., None], self: Any, *args: Any, **kwargs: Any
  ) -> None:
    original(self, *args, **kwargs)
    if _context.stage is not None:
      vars(self)["_ipu_stage"] = _context.stage

  for cls in (keras_internals.Operation, keras_internals.Node):
    patching.around(cls, "__init__")(remember_stage)

  @patching.around(keras.layers.Layer, "__call__")
  def _(
    original: Callable[..., Any], self: Any, *args: Any, **kwargs: Any
  ) -> Any:
    if _context.recorder is None:
      return original(self, *args, **kwargs)
    return _context.recorder.record(
      self, [args, kwargs], lambda: original(self, *args, **kwargs)
    )
