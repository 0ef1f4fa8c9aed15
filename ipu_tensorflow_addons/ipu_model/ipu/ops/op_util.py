"""`ipu.op_util`: helpers that the SDK's operations share."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  loops,
  variables,
)

_ACTIVATION_MODULES = (
  "tensorflow.python.keras.activations",
  "tensorflow.python.ops.math_ops",
)


def get_activation_name(identifier: str | Callable[..., tf.Tensor]) -> str:
  """Returns the name of an activation that is given by name or as a function.

  Like the SDK's, it does not know the functions of `keras.activations`.
  """
  if isinstance(identifier, str):
    return identifier
  if getattr(identifier, "__module__", None) not in _ACTIVATION_MODULES:
    raise TypeError(f"Unrecognized function {identifier!r}. Give its name.")
  return identifier.__name__


def accumulate_gradients(
  grads_and_vars: accumulation.GradsAndVars,
  gradient_accumulation_dtype: accumulation.AccumulatorDType,
  accum_scale: TensorLike = 1.0,
  grad_scale: TensorLike | None = None,
  create_accumulator_from_shape: bool = False,
) -> accumulation.GradsAndVars:
  """Returns `total * accum_scale + gradient * grad_scale` for each gradient.

  Each total starts from zero with the loop or the group that this is in.
  """
  loop = loops.innermost()
  goes_on = loop is not None and (loop.index is None or loop.index > 0)

  def add(gradient: accumulation.Gradient, weight: tf.Variable) -> tf.Tensor:
    dtype = accumulation.accumulator_dtype(gradient_accumulation_dtype, weight)
    value = tf.cast(tf.convert_to_tensor(gradient), dtype)
    if grad_scale is not None:
      value *= tf.cast(grad_scale, dtype)
    total = variables.hidden(dtype, value.shape)
    earlier = tf.where(goes_on, total * tf.cast(accum_scale, dtype), 0)
    return total.assign(earlier + value).read_value()

  return [(None if g is None else add(g, v), v) for g, v in grads_and_vars]
