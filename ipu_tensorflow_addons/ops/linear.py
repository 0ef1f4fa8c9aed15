"""Products and lookups that an IPU runs in pieces, to save memory.

The pieces do not change the result, so the portable kernels run them whole.
"""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import linear as poplar
from ipu_tensorflow_addons.backends.portable import embedding, tensors

# Each name's counterpart in Poplar, and Poplar's words for what it splits.
_DIMENSIONS = {
  "input_columns": ("a_columns", "columns dimension of 'a'"),
  "input_rows_kernel_columns": ("a_rows_b_columns", "rows dimension of 'a'"),
  "kernel_rows": ("b_rows", "rows dimension of 'b'"),
}


def _check_factor(factor: int, size: int | None, requirement: str) -> None:
  if factor < 1:
    raise ValueError(
      f"serialization_factor has to be at least 1, not {factor}."
    )
  if size is not None and size % factor:
    raise ValueError(
      f"serialization_factor {requirement}, which is {size}, but it is {factor}."
    )


def serialized_matmul(
  inputs: tf.Tensor, kernel: tf.Tensor, factor: int, dimension: str
) -> tf.Tensor:
  """Multiplies `[..., M, K]` by `[K, N]`, as `SerialDense` describes."""
  if dimension not in _DIMENSIONS:
    raise ValueError(
      f"Invalid serialization_dimension {dimension!r}. "
      f"Use one of {tuple(_DIMENSIONS)}."
    )
  poplar_name, words = _DIMENSIONS[dimension]
  sizes = dict(zip(_DIMENSIONS, (inputs.shape[-2], *kernel.shape)))
  _check_factor(
    factor, sizes[dimension], f"has to divide the {words} ({dimension})"
  )
  kernel = tf.cast(kernel, inputs.dtype)
  if device.accepts(inputs):
    return poplar.serialized_matmul(inputs, kernel, factor, poplar_name)
  return tf.cast(tensors.matmul(inputs, kernel), inputs.dtype)


def embedding_lookup(
  table: tf.Tensor,
  ids: tf.Tensor,
  factor: int = 1,
  ids_are_sorted: bool = False,
) -> tf.Tensor:
  """Returns rows of `table`, whose gradient is dense."""
  table, ids = tf.convert_to_tensor(table), tf.cast(ids, tf.int32)
  _check_factor(
    factor,
    table.shape[0],
    "must divide the size of the 0th dimension (input_dim)",
  )
  if device.accepts(table) and ids.shape.is_fully_defined():
    return poplar.embedding_lookup(table, ids, factor, ids_are_sorted)
  return embedding.embedding_lookup(table, ids)
