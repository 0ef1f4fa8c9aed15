"""`ipu.custom_ops`: operations that a program writes for itself.

The model cannot load C++, so it calls the stand-in that `ipu_model.custom_op`
has been given.
"""

from __future__ import annotations

import os
from typing import Any, Callable, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu import vertex_edsl
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.runtime import errors, markers, tracing
from ipu_tensorflow_addons.sdk import stand_ins


def codelet_expression_op(
  vertex_expression: Callable[..., Any], *args: TensorLike
) -> tf.Tensor:
  """Returns an expression's value for each element, with broadcasting.

  It has the dtype of the first argument, and no gradient.
  """
  tensors = list(map(tf.convert_to_tensor, args))
  expression = vertex_expression(*map(vertex_edsl.constant, tensors))
  result = expression.evaluate(tensors[0].dtype)
  for tensor in tensors:  # It may have left some out.
    shape = tf.broadcast_static_shape(result.shape, tensor.shape)
    result = tf.broadcast_to(result, shape)
  return _guards.without_gradient(result, "CodeletExpressionOp")


def precompiled_user_op(
  inputs: Sequence[TensorLike],
  library_path: str,
  gp_path: str = "",
  outs: Mapping[str, Any] | None = None,
  name: str = "UserOp",
  op_name: str = "Build",
  separate_gradients: bool = False,
  inputs_with_gradients: Sequence[int] | None = None,
  attributes: str | None = None,
  gradient_attributes: str | None = None,
) -> list[tf.Tensor] | tf.Operation:
  """Returns the results of a stand-in, or with no `outs` an operation.

  Only the inputs at the places `inputs_with_gradients`, or all, get gradients.
  """
  for role, text in (
    ("attributes", attributes),
    ("gradient_attributes", gradient_attributes),
  ):
    if text is not None and not isinstance(text, str):
      raise ValueError(
        f"Expected `{role}` to be a 'str' type, but got {text!r}."
      )
  tensors = list(map(tf.convert_to_tensor, inputs))
  if inputs_with_gradients is not None:
    tensors = [
      x if place in inputs_with_gradients else tf.stop_gradient(x)
      for place, x in enumerate(tensors)
    ]
  specs = []
  if outs:
    specs = list(
      map(tf.TensorSpec, outs["output_shapes"], outs["output_types"])
    )
  path = os.fspath(library_path)
  function = stand_ins.find(path, op_name)
  if function is None:
    error = errors.not_found(
      _how_to_stand_in(path, op_name, tensors, attributes, specs)
    )
    if tf.compat.v1.executing_eagerly_outside_functions():
      raise error
    zeros = [tf.zeros(spec.shape, spec.dtype) for spec in specs] or [0]
    results = [markers.refused(value, error) for value in zeros]
  else:
    with tf.name_scope(name):
      results = tracing.like_its_caller(function)(tensors, attributes, outs)
    results = _checked(results, specs, function.__name__)
  return results if specs else tf.group(results)


def cpu_user_operation(
  inputs: Sequence[TensorLike],
  library_path: str,
  outs: Mapping[str, Any] | None = None,
  name: str = "UserOp",
  op_name: str = "Callback",
  separate_gradients: bool = False,
  inputs_with_gradients: Sequence[int] | None = None,
  attributes: str | None = None,
  gradient_attributes: str | None = None,
) -> list[tf.Tensor] | tf.Operation:
  """Does as `precompiled_user_op`, for an operation that runs on the host."""
  gradients = (separate_gradients, inputs_with_gradients)
  return precompiled_user_op(
    inputs,
    library_path,
    "",
    outs,
    name,
    op_name,
    *gradients,
    attributes,
    gradient_attributes,
  )


def _checked(
  results: Any, specs: Sequence[tf.TensorSpec], name: str
) -> list[tf.Tensor]:
  """Returns a stand-in's results, if they are what the program expects."""
  if results is None and not specs:
    return []
  is_list = isinstance(results, (list, tuple))
  tensors = list(map(tf.convert_to_tensor, results if is_list else [results]))
  if len(tensors) != len(specs) or not all(
    spec.is_compatible_with(y) for spec, y in zip(specs, tensors)
  ):
    raise ValueError(
      f"The stand-in {name} returned {_describe(tensors)}, but the program's "
      f"`outs` asks for {_describe(specs)}."
    )
  return [tf.ensure_shape(y, spec.shape) for spec, y in zip(specs, tensors)]


def _describe(values: Sequence[Any]) -> str:
  return ", ".join(f"{x.dtype.name} {x.shape}" for x in values) or "nothing"


def _how_to_stand_in(
  path: str,
  op_name: str,
  inputs: Sequence[tf.Tensor],
  attributes: str | None,
  outputs: Sequence[tf.TensorSpec],
) -> str:
  library = os.path.basename(path).partition(".")[0]
  return f"""\
The IPU model cannot load the C++ operation {op_name} from {path}. Fill in this
stand-in, and pass its file to `ipu-addons run --ops`, or put it in conftest.py:

import tensorflow as tf
from ipu_tensorflow_addons import ipu_model

@ipu_model.custom_op({library!r}, op_name={op_name!r})
def stand_in(inputs, attributes, outs):
  # inputs: {_describe(inputs)}
  # attributes: {attributes!r}
  # Return a list of: {_describe(outputs)}
  raise NotImplementedError
"""
