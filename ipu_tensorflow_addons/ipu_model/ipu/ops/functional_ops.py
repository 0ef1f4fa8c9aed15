"""`ipu.functional_ops`: functions whose code an IPU keeps only once."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime import errors, markers

# The input that XLA must know as it compiles, for the operations that have one.
_CONSTANT_INPUTS = {
  "BroadcastTo": 1,
  "ConcatV2": -1,
  "ExpandDims": 1,
  "Fill": 0,
  "Max": 1,
  "Mean": 1,
  "Min": 1,
  "OneHot": 1,
  "Pad": 1,
  "Reshape": 1,
  "Slice": 2,
  "Split": 0,
  "Sum": 1,
  "Tile": 1,
  "Transpose": 1,
}
_SHAPE_OPS = ("Rank", "Shape", "ShapeN", "Size")


def outlined_function(
  func: Callable[..., Nest] | None = None,
  unique_sharding: bool = False,
  keep_input_layouts: bool | None = None,
  name: str | None = None,
) -> Callable[..., Any]:
  """Decorates a function, bare or with options. It changes no value.

  As in the SDK, the result takes no keyword arguments, and no argument counts
  as a constant.
  """
  if func is None:
    return outlined_function

  @functools.wraps(func)
  def outlined(*args: Nest) -> Nest:
    if tf.executing_eagerly() or not any(map(_is_index, tf.nest.flatten(args))):
      return func(*args)
    graph = tf.compat.v1.get_default_graph()
    args = tf.nest.map_structure(
      lambda x: tf.identity(x) if _is_index(x) else x, args
    )
    start = len(graph.get_operations())
    results = func(*args)
    indices = list(filter(_is_index, tf.nest.flatten(args)))
    if op := _needs_as_constant(indices, graph.get_operations()[start:]):
      error = errors.invalid_argument(
        f"An input to node `{op.name}` with op {op.type} must be a "
        "compile-time constant, which no argument of an outlined function is. "
        "Close over it."
      )
      markers.mark_refused(op, error)
    return results

  return outlined


def _is_index(value: Any) -> bool:
  return isinstance(value, tf.Tensor) and value.dtype.is_integer


def _needs_as_constant(
  arguments: Sequence[tf.Tensor], ops: Sequence[tf.Operation]
) -> tf.Operation | None:
  """Returns any operation that XLA cannot compile without their values."""
  unknown = {argument.op for argument in arguments}
  for op in ops:
    place = _CONSTANT_INPUTS.get(op.type)
    if place is not None and op.inputs[place].op in unknown:
      return op
    if op.type not in _SHAPE_OPS and any(x.op in unknown for x in op.inputs):
      unknown.add(op)
  return None
