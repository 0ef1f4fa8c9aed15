"""The rule for an op layer, which calls one of TensorFlow's functions."""

from __future__ import annotations

import functools
import inspect
import operator
from typing import Any, Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.migration.stock import calls
from ipu_tensorflow_addons.migration.stock.masks import Tensor

ops = keras.ops

_MODULES = ("", "__operators__", "compat.v1", "linalg", "math", "nn")
# These take, by position, the arguments of Keras's function of the same name.
_SAME = """abs add ceil cos divide elu equal erf exp floor greater
  greater_equal less less_equal log log1p logical_and logical_not logical_or
  maximum minimum multiply negative not_equal relu relu6 round rsqrt selu
  sigmoid sign silu sin softplus softsign sqrt square squeeze subtract tanh
  tile"""
_RENAMED = {
  "clip_by_value": "clip",
  "floordiv": "floor_divide",
  "floormod": "mod",
  "identity": "copy",
  "pow": "power",
  "swish": "silu",
  "truediv": "divide",
  **{
    f"reduce_{name}": name
    for name in ("all", "any", "max", "mean", "min", "prod", "sum")
  },
}


def _matmul(
  a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
  return ops.matmul(
    ops.swapaxes(a, -1, -2) if transpose_a else a,
    ops.swapaxes(b, -1, -2) if transpose_b else b,
  )


def _split(
  value: Tensor, parts: int | Sequence[int], axis: int = 0
) -> list[Tensor]:
  if not isinstance(parts, int):
    rest = value.shape[axis] - sum(size for size in parts if size >= 0)
    parts = np.cumsum([rest if size < 0 else size for size in parts])[
      :-1
    ].tolist()
  return ops.split(value, parts, axis)


def _l2_normalize(
  x: Tensor, axis: Any = None, epsilon: float = 1e-12
) -> Tensor:
  squares = ops.sum(ops.square(x), axis, keepdims=True)
  return x * ops.rsqrt(ops.maximum(squares, epsilon))


def _last_axis_by_default(
  function: Callable[..., Tensor],
) -> Callable[..., Tensor]:
  return lambda x, axis=None: function(x, -1 if axis is None else axis)


_EQUALS: dict[str, Callable[..., Nest]] = {
  **{name: getattr(ops, name) for name in _SAME.split()},
  **{old: getattr(ops, new) for old, new in _RENAMED.items()},
  "argmax": lambda x, axis=0: ops.cast(ops.argmax(x, axis or 0), "int64"),
  "cast": calls.as_dtype,  # One that changes nothing keeps the mask.
  "concat": lambda values, axis: ops.concatenate(values, axis),
  "einsum": lambda equation, *operands: ops.einsum(equation, *operands),
  "eq": ops.equal,
  "expand_dims": ops.expand_dims,
  "gather": lambda x, indices, _=None, axis=0: ops.take(x, indices, axis or 0),
  "gelu": lambda x, approximate=False: ops.gelu(x, approximate),
  "getitem": operator.getitem,
  "l2_normalize": _l2_normalize,
  "leaky_relu": lambda x, alpha=0.2: ops.leaky_relu(x, alpha),
  "log_softmax": _last_axis_by_default(ops.log_softmax),
  "matmul": _matmul,
  "ne": ops.not_equal,
  "ones_like": ops.ones_like,
  "pad": lambda x, paddings: ops.pad(x, paddings),
  "reshape": lambda x, shape: ops.reshape(x, tuple(shape)),
  "reverse": lambda x, axes: functools.reduce(ops.flip, axes, x),
  "softmax": _last_axis_by_default(ops.softmax),
  "split": _split,
  "stack": ops.stack,
  "stop_gradient": ops.stop_gradient,
  "transpose": lambda x, perm=None: ops.transpose(x, perm),
  "where": ops.where,
  "zeros_like": ops.zeros_like,
}
# Their constants are saved as lists, which Keras would take for nests.
_ELEMENTWISE = (
  "add",
  "divide",
  "maximum",
  "minimum",
  "multiply",
  "subtract",
  "truediv",
)
# For any other function, such a list is a shape that is known only as it runs.
_TAKE_LISTS_OF_TENSORS = ("concat", "stack")


def _positional(
  function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Any]:
  """Returns a call's arguments in order, without the defaults at the end."""
  signature = inspect.signature(function)
  bound = signature.bind(*args, **kwargs)
  bound.apply_defaults()
  bound.arguments["name"] = None
  values, defaults = [], []
  for name, parameter in signature.parameters.items():
    if parameter.kind is parameter.VAR_POSITIONAL:
      values += bound.arguments[name]
      defaults += [parameter.empty] * len(bound.arguments[name])
    elif parameter.kind is not parameter.VAR_KEYWORD and name != "name":
      values.append(bound.arguments[name])
      defaults.append(parameter.default)
  while (
    values
    and not isinstance(values[-1], Tensor)
    and values[-1] == defaults[len(values) - 1]
  ):
    values.pop()
  return values


def function_call(
  rewrite: calls.Rewrite, tensors: Sequence[Tensor], **_: Any
) -> Nest:
  old = rewrite.layer
  full_name = tf_internals.tf_export.get_canonical_name_for_symbol(
    old.function, add_prefix_to_v1_names=True
  )
  module, _dot, name = str(full_name).rpartition(".")
  refusal = calls.NoStockEqual(
    f"Keras has no equal of this call of tf.{full_name}."
  )
  if name not in _EQUALS or module not in _MODULES:
    raise refusal
  values = _positional(old.function, *old.arguments_for(tensors))
  for index, value in enumerate(values):
    is_list_of_tensors = isinstance(value, (list, tuple)) and any(
      isinstance(x, Tensor) for x in tf.nest.flatten(value)
    )
    if is_list_of_tensors and name not in _TAKE_LISTS_OF_TENSORS:
      raise refusal
    if (
      isinstance(value, list)
      and not is_list_of_tensors
      and name in _ELEMENTWISE
    ):
      values[index] = np.asarray(value, tensors[0].dtype)
  try:
    outputs = _EQUALS[name](*values)
  except TypeError:  # It uses an argument that Keras's lacks.
    raise refusal from None
  rewrite.note(f"It called tf.{full_name}.")
  return outputs
