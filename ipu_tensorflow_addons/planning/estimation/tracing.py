"""Traces a model's inference, and divides the graph among its layers' calls."""

from __future__ import annotations

import dataclasses
from typing import Any, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Layer, Model, Nest
from ipu_tensorflow_addons.compat import keras_internals, layer_calls
from ipu_tensorflow_addons.ops import hints


@dataclasses.dataclass
class Segment:
  """The part of a graph that belongs to one call of a layer.

  It includes what the model itself computes, outside every layer, to make the
  call's arguments.

  Attributes:
    layer: The layer, which is not itself a model.
    path: The layer's name, after those of the nested models that hold it.
    arguments: The positional and the keyword arguments.
    outputs: The tensors that the layer returned.
    operations: The segment's operations, in order.
    consumed: The tensors that it needs from earlier segments, or the inputs.
    produced: Its tensors that later segments may need.
  """

  layer: Layer
  path: str
  arguments: tuple[tuple[Any, ...], dict[str, Any]]
  outputs: list[tf.Tensor]
  operations: list[tf.Operation] = dataclasses.field(default_factory=list)
  consumed: list[tf.Tensor] = dataclasses.field(default_factory=list)
  produced: list[tf.Tensor] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Trace:
  """The graph of a model's inference.

  Attributes:
    graph: The graph.
    inputs: The model's inputs, flattened.
    outputs: The model's outputs, flattened.
    segments: One for each call of a layer, in the order of
      `get_pipeline_stage_assignment`.
  """

  graph: tf.Graph
  inputs: list[tf.Tensor]
  outputs: list[tf.Tensor]
  segments: list[Segment]


def trace(model: Model, specs: Nest) -> Trace:
  """Returns the graph of a model's inference, without running it.

  Args:
    model: A Keras model.
    specs: The nest of its inputs' TensorSpecs.

  Raises:
    ValueError: If the model calls no layer.
  """
  traces: list[Trace] = []

  def infer(inputs: Nest) -> None:
    recorder = _LeafRecorder()
    outputs = recorder.record(model, inputs)
    traces.append(
      Trace(
        graph=recorder.graph,
        inputs=layer_calls.symbolic_tensors(inputs),
        outputs=layer_calls.symbolic_tensors(outputs),
        segments=[_empty_segment(call) for call in recorder.calls],
      )
    )

  # An IPU compiles the whole graph, and has no use for kernels tuned to a CPU.
  function = tf.function(infer, jit_compile=True, autograph=False)
  with hints.plain_forms():
    function.get_concrete_function(specs)
  last_trace = traces[-1]  # If the first made variables, there are two.
  if not last_trace.segments:
    raise ValueError(
      f"The model {model.name} calls no layer that a stage could begin with. "
      "Call layers from its `call`, outside any tf.function."
    )
  _fill_segments(last_trace)
  return last_trace


class _LeafRecorder(layer_calls.Recorder):
  """Records the calls that a model makes, with nested models opened up."""

  def is_wanted(self, layer: Layer, callers: Sequence[Layer]) -> bool:
    if not callers or isinstance(layer, (keras.Model, keras.layers.InputLayer)):
      return False
    if not all(isinstance(caller, keras.Model) for caller in callers):
      return False
    if isinstance(layer, keras.layers.Layer):
      return True
    # Keras 3's operations count only as nodes of a functional model.
    return isinstance(callers[-1], keras_internals.Functional)


def _empty_segment(call: layer_calls.Call) -> Segment:
  """Returns the segment of a call, before it is given any operations."""
  path = "/".join(layer.name for layer in (*call.callers[1:], call.layer))
  # A loop or a branch is one operation, which falls to a later call.
  outputs = [] if call.is_in_control_flow else call.outputs
  return Segment(call.layer, path, (call.args, call.kwargs), outputs)


def _fill_segments(trace: Trace) -> None:
  """Gives each operation of the graph to the first segment that needs it."""
  order = {op: index for index, op in enumerate(trace.graph.get_operations())}
  claimed = {tensor.op for tensor in trace.inputs}

  def claim(
    segment: Segment, tensors: Sequence[tf.Tensor]
  ) -> list[tf.Operation]:
    """Gives a segment the unclaimed operations that the tensors need."""
    needed = layer_calls.ancestors((x.op for x in tensors), known=claimed)
    operations = sorted(needed, key=order.__getitem__)
    claimed.update(operations)
    segment.operations += operations
    return operations

  def claim_between_layers(
    segment: Segment, tensors: Sequence[tf.Tensor]
  ) -> None:
    """Gives a segment what the model itself computes to make the tensors."""
    operations = claim(segment, tensors)
    segment.produced += [y for op in operations for y in op.outputs]
    own = set(segment.operations)
    needed = [*tensors, *(x for op in operations for x in op.inputs)]
    segment.consumed += [tensor for tensor in needed if tensor.op not in own]

  for segment in trace.segments:
    arguments = layer_calls.symbolic_tensors(segment.arguments)
    claim_between_layers(segment, [x for x in arguments if x.op in order])
    claim(segment, segment.outputs)
    segment.produced += segment.outputs
  # What a model does after its last layer is part of that layer's segment.
  unclaimed = [y for y in trace.outputs if y.op not in claimed]
  claim_between_layers(trace.segments[-1], unclaimed)
