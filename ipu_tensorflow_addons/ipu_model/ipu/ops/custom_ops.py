"""`ipu.custom_ops`: operations that a program writes for itself."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.ipu import vertex_edsl
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards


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
