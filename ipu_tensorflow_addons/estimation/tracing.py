"""Traces a model's inference, and finds each call of a layer in the graph."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from typing import Any, Callable, Container, Iterable, Sequence
from unittest import mock

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import internals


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
        or isinstance(self._entered[-1], internals.Functional)
      )
    )

  def around(self, original: Callable[..., Any]) -> Callable[..., Any]:
    def recording(layer: Any, *args: Any, **kwargs: Any) -> Any:
      is_elsewhere = tf.compat.v1.get_default_graph() is not self._graph
      if is_elsewhere or any(layer is outer for outer in self._entered):
        return original(layer, *args, **kwargs)
      is_wanted = self._is_a_models_call(layer)
      self._entered.append(layer)
      try:
        outputs = original(layer, *args, **kwargs)
        path = "/".join(entered.name for entered in self._entered[1:])
      finally:
        self._entered.pop()
      if is_wanted:
        outputs = tf.nest.map_structure(_distinct, outputs)
        self.calls.append(Call(layer, path, (args, kwargs), _tensors(outputs)))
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
    prepare(call, _tensors(call.arguments))
    claim(call, call.outputs)
    call.made += call.outputs
  # What a model does after its last layer is part of that call.
  prepare(trace.calls[-1], [x for x in trace.outputs if x.op not in owned])


def _input_specs(
  model: Any, batch_size: int, shapes: Sequence[Sequence[int]] | None
) -> Any:
  is_subclassed = internals.is_subclassed(model)
  inputs = None if is_subclassed else internals.graph_inputs(model)
  inputs = internals.input_specs(model) if inputs is None else inputs
  if inputs is None and shapes is None:
    raise ValueError(
      f"The model {model.name} does not know its inputs. Give it a "
      "keras.Input, or call it once."
    )
  if inputs is None:
    inputs = [tf.TensorSpec(None) for _ in shapes or ()]
    inputs = inputs[0] if len(inputs) == 1 else inputs
  flat = tf.nest.flatten(inputs)
  if shapes is not None and len(shapes) != len(flat):
    raise ValueError(
      f"The model {model.name} has {len(flat)} inputs. Give a shape for each, "
      f"and not {len(shapes)}."
    )

  def spec(index: int, x: Any) -> tf.TensorSpec:
    shape = tf.TensorShape(x.shape)
    if is_subclassed and shape.rank:  # It has the batch size of its first call.
      shape = tf.TensorShape([None, *shape[1:]])
    if shapes is not None:
      given = [None, *shapes[index]]
      if not (is_subclassed or shape.is_compatible_with(given)):
        raise ValueError(
          f"Input {index} has the shape {shape}, which {shapes[index]} does "
          "not fit. Leave the batch out."
        )
      shape = (
        tf.TensorShape(given) if is_subclassed else shape.merge_with(given)
      )
    sizes = shape.as_list()
    if None in sizes[1:]:
      raise ValueError(
        f"Input {index} has the shape {shape}, and an IPU needs every size. "
        "Give them with --input-shape, or `input_shapes` in Python."
      )
    return tf.TensorSpec(
      [batch_size if size is None else size for size in sizes], x.dtype
    )

  return tf.nest.pack_sequence_as(
    inputs, [spec(index, x) for index, x in enumerate(flat)]
  )


def trace(
  model: Any, batch_size: int, shapes: Sequence[Sequence[int]] | None = None
) -> Trace:
  """Runs nothing. `shapes` has the sizes of each input, without the batch."""
  if not isinstance(model, keras.Model):
    raise TypeError(f"Expected a Keras model, but got {model!r}.")
  traces: list[Trace] = []

  def infer(inputs: Any) -> None:
    recorder = _Recorder()
    with contextlib.ExitStack() as patches:
      for cls in {keras.layers.Layer, internals.Operation}:
        recording = recorder.around(cls.__call__)
        patches.enter_context(mock.patch.object(cls, "__call__", recording))
      outputs = model(inputs, training=False)
    graph = tf.compat.v1.get_default_graph()
    traces.append(
      Trace(graph, _tensors(inputs), _tensors(outputs), recorder.calls)
    )

  # An IPU compiles the whole graph, and has no use for kernels tuned to a CPU.
  function = tf.function(infer, jit_compile=True, autograph=False)
  with mock.patch.dict(os.environ, IPU_ADDONS_XLA="never"):
    function.get_concrete_function(_input_specs(model, batch_size, shapes))
  last = traces[-1]  # If the first made variables, there are two.
  if not last.calls:
    raise ValueError(
      f"The model {model.name} calls no layer that a stage could begin with. "
      "Call layers from its `call`, outside any tf.function or loop."
    )
  _share_out(last)
  return last
