"""Lists the calls of layers in a model, with their stages and dependencies."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from typing import Any, Iterator, List, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, layer_calls
from ipu_tensorflow_addons.ipu_model.ipu import ipu_strategy
from ipu_tensorflow_addons.ipu_model.keras import settings, stage_scopes
from ipu_tensorflow_addons.ipu_model.runtime import tracing

# The stage of each call, or None. A nested model has a list in its place.
Stages = List[Any]


@dataclasses.dataclass(eq=False)
class Call:
  """A call of a layer, which a pipeline can put on a stage.

  Attributes:
    layer: The layer, or a nested model.
    node_index: Which of the layer's calls it is.
    stage: Its pipeline stage, if it has one.
    parents: The calls whose outputs it takes.
    nested_calls: For a nested model, the calls inside it.
    inputs: In a subclassed model, the places of those of its inputs that it
      takes.
  """

  layer: Layer
  node_index: int
  stage: int | None
  parents: list[Call] = dataclasses.field(default_factory=list)
  nested_calls: list[Call] | None = None
  inputs: list[int] = dataclasses.field(default_factory=list)


def calls_of(model: Model, inputs: Nest = None) -> list[Call]:
  """Returns a model's calls in order, with the stages that scopes gave them.

  Args:
    model: A Keras model.
    inputs: The TensorSpecs on which to trace a subclassed model. By default,
      those for which it was built.
  """
  if isinstance(model, keras.Sequential):
    return [_with_nested_calls(Call(layer, 0, None)) for layer in model.layers]
  if keras_internals.is_subclassed(model):
    return _traced_calls(model, inputs)
  return _functional_calls(model)


def leaves(calls: Sequence[Call]) -> Iterator[Call]:
  """Yields the calls of layers, with those of nested models opened up."""
  for call in calls:
    if call.nested_calls is None:
      yield call
    else:
      yield from leaves(call.nested_calls)


def stages_of(calls: Sequence[Call]) -> Stages:
  """Returns the stage of each call, with a list for each nested model."""
  return [
    call.stage if call.nested_calls is None else stages_of(call.nested_calls)
    for call in calls
  ]


def set_stages(calls: Sequence[Call], stages: Stages | int | None) -> None:
  """Gives the calls their stages, from a list or from one for them all."""
  if not isinstance(stages, list):
    stages = [stages] * len(calls)
  if len(stages) != len(calls):
    raise ValueError(
      f"The length of the provided `pipeline_stage_assignment` ({len(stages)}) "
      f"does not match the number of layers in the graph ({len(calls)})."
    )
  for call, stage in zip(calls, stages):
    if call.nested_calls is None:
      call.stage = stage
    else:
      set_stages(call.nested_calls, stage)


def inbound_layers(model: Model, call: Call) -> list[Layer]:
  """Returns the layers that feed a call, the model's inputs among them."""
  is_sequential = isinstance(model, keras.Sequential)
  if is_sequential or keras_internals.is_subclassed(model):
    inputs = [settings.required(model).input_layers[i] for i in call.inputs]
    return [*inputs, *(parent.layer for parent in call.parents)]
  node = call.layer._inbound_nodes[call.node_index]
  return [keras_internals.layer_of(parent) for parent in node.parent_nodes]


def traced_specs(model: Model) -> Nest:
  """Returns the specs of a subclass's inputs, or None until it is built."""
  options = settings.of(model)
  if options and options.input_specs is not None:
    return options.input_specs
  return keras_internals.input_specs(model)


@contextlib.contextmanager
def with_usable_name(model: Model) -> Iterator[None]:
  """Gives a model, for a while, a name that is valid as a name scope."""
  attribute, name = "name" if KERAS_3 else "_name", model.name
  model.__dict__[attribute] = re.sub(
    r"^[^A-Za-z0-9.]|[^\w./>-]", ".", name, flags=re.A
  )
  try:
    yield
  finally:
    model.__dict__[attribute] = name


def _with_nested_calls(call: Call) -> Call:
  """Fills in a nested model's calls. Those with no stage take the model's."""
  layer = call.layer
  # A model that was made outside the scope counts as a plain layer.
  has_known_calls = (
    isinstance(layer, keras.Model)
    and settings.of(layer) is not None
    and not (
      keras_internals.is_subclassed(layer) and traced_specs(layer) is None
    )
  )
  if has_known_calls:
    call.nested_calls = calls_of(layer)
    for nested in call.nested_calls:
      if nested.stage is None:
        nested.stage = call.stage
  return call


def _functional_calls(model: Model) -> list[Call]:
  calls_by_node: dict[int, Call] = {}
  for depth in sorted(model._nodes_by_depth, reverse=True):
    for node in model._nodes_by_depth[depth]:
      layer = keras_internals.layer_of(node)
      if isinstance(layer, keras.layers.InputLayer):
        continue
      call = Call(
        layer,
        node_index=layer._inbound_nodes.index(node),
        stage=stage_scopes.stage_made_in(node, layer),
        parents=[
          calls_by_node[id(parent)]
          for parent in node.parent_nodes
          if id(parent) in calls_by_node
        ],
      )
      calls_by_node[id(node)] = _with_nested_calls(call)
  return list(calls_by_node.values())


def _traced_calls(model: Model, inputs: Nest) -> list[Call]:
  if inputs is None:
    inputs = traced_specs(model)
  if inputs is None:
    raise RuntimeError(
      f"The model {model.name} has not been built yet. Call `build` with the "
      "shape of its inputs."
    )
  if type(model).call is keras.Model.call:
    raise NotImplementedError(
      f"The function `call` of {model.name} has not been implemented."
    )
  # Not `call`, since `__call__` builds the model and casts its inputs.
  call_model = tracing.with_autograph(model)
  calls: list[Call] = []

  def build(inputs: Nest) -> None:
    call_model(inputs, training=False)

  def record(inputs: Nest) -> None:
    recorder = _StageRecorder(model, inputs)
    # A model's `call` may be a tf.function, with stages inside it.
    with layer_calls.inline_tf_functions.applied():
      recorder.record(call_model, inputs)
    calls.extend(recorder.staged_calls)

  strategy = ipu_strategy.current() or model.distribute_strategy
  with strategy.scope(), with_usable_name(model):
    if not model.built:  # Building may call the layers too.
      tracing.trace_once(build, inputs)
    tracing.trace_once(record, inputs)
  options = settings.of(model)
  if options and options.input_specs is None:
    options.input_specs = inputs
    with tf.init_scope(), stage_scopes.suspended():
      options.input_layers = [
        keras.Input(
          batch_shape=tuple(x.shape), dtype=x.dtype.name
        )._keras_history[0]
        for x in tf.nest.flatten(inputs)
      ]
  return calls


class _StageRecorder(layer_calls.Recorder):
  """Records the layers that a subclassed model calls, and in which scopes."""

  def __init__(self, model: Model, inputs: Nest) -> None:
    super().__init__()
    self._inputs = [tensor.op for tensor in tf.nest.flatten(inputs)]
    self._model = model
    self._producers: dict[tf.Operation, Call] = {}
    self.staged_calls: list[Call] = []

  def is_wanted(self, layer: Layer, callers: Sequence[Layer]) -> bool:
    return isinstance(layer, keras.layers.Layer) and layer is not self._model

  def run(
    self, call: layer_calls.Call, call_method: layer_calls.CallMethod
  ) -> Nest:
    layer = call.layer
    stage = stage_scopes.current_stage()
    sources = self._sources([call.args, call.kwargs])
    producers = {self._producers.get(op) for op in sources}
    staged = Call(
      layer,
      node_index=sum(earlier.layer is layer for earlier in self.staged_calls),
      stage=stage_scopes.stage_made_in(layer) if stage is None else stage,
      parents=[
        earlier for earlier in self.staged_calls if earlier in producers
      ],
      inputs=[place for place, op in enumerate(self._inputs) if op in sources],
    )
    with stage_scopes.suspended():
      outputs = super().run(call, call_method)
      self.staged_calls.append(_with_nested_calls(staged))
    for tensor in layer_calls.symbolic_tensors(outputs):
      self._producers[tensor.op] = staged
    return outputs

  def _sources(self, arguments: Nest) -> set[tf.Operation]:
    """Returns the operations that arguments come from, with no call between."""
    sources = {x.op for x in layer_calls.symbolic_tensors(arguments)}
    for op in layer_calls.ancestors(list(sources), known=self._producers):
      sources.update(tensor.op for tensor in op.inputs)
    return sources
