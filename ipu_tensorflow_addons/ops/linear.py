"""Products and lookups that an IPU runs in pieces, to save memory.

The pieces do not change the result, so the portable kernels run them whole.
"""

from __future__ import annotations

from typing import Collection

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import linear as poplar
from ipu_tensorflow_addons.backends.portable import embedding, tensors
from ipu_tensorflow_addons.ops import checks, indices

# Poplar's name for each `serialization_dimension` of `SerialDense`.
_POPLAR_NAMES = {
  "input_columns": "a_columns",
  "input_rows_kernel_columns": "a_rows_b_columns",
  "kernel_rows": "b_rows",
}


def _check_factor(factor: int, size: int | None, requirement: str) -> None:
  if checks.integer("serialization_factor", factor) < 1:
    raise ValueError(
      f"serialization_factor has to be at least 1, not {factor}."
    )
  if size is not None and size % factor:
    raise ValueError(
      f"serialization_factor {requirement}, {size}, but it is {factor}."
    )


def _check_dimension(dimension: str, choices: Collection[str]) -> None:
  if dimension not in choices:
    raise ValueError(
      f"Invalid serialization_dimension {dimension!r}. "
      f"Use one of {list(choices)}."
    )


def check_matmul_factor(
  factor: int, dimension: str, a: tf.Tensor, b: tf.Tensor
) -> None:
  """Raises ValueError unless `a @ b` can be cut into `factor` equal pieces.

  `dimension` is Poplar's name for the cut, and the messages use Poplar's words.
  """
  a_sizes, b_sizes = a.shape.as_list(), b.shape.as_list()
  splits = {
    "a_columns": (a_sizes[-2], "columns dimension of 'a'"),
    "a_rows_b_columns": (a_sizes[-1], "rows dimension of 'a'"),
    "b_rows": (b_sizes[-1], "rows dimension of 'b'"),
  }
  _check_dimension(dimension, splits)
  size, words = splits[dimension]
  _check_factor(factor, size, f"has to divide the {words}")


def _check_table_factor(factor: int, table: tf.Tensor) -> None:
  """Raises ValueError unless the table's rows make `factor` equal pieces."""
  _check_factor(
    factor,
    table.shape.as_list()[0],
    "must divide the size of the 0th dimension of the table",
  )


def serialized_matmul(
  inputs: tf.Tensor, kernel: tf.Tensor, factor: int, dimension: str
) -> tf.Tensor:
  """Multiplies `[..., M, K]` by `[K, N]`, as `SerialDense` describes."""
  _check_dimension(dimension, _POPLAR_NAMES)
  poplar_name = _POPLAR_NAMES[dimension]
  check_matmul_factor(factor, poplar_name, inputs, kernel)
  kernel = tf.cast(kernel, inputs.dtype)
  if device.accepts(inputs):
    return poplar.serialized_matmul(inputs, kernel, factor, poplar_name)
  return tf.cast(tensors.matmul(inputs, kernel), inputs.dtype)


def embedding_lookup(
  table: tf.Tensor,
  ids: tf.Tensor,
  factor: int = 1,
  ids_are_sorted: bool = False,
  dtype: DTypeLike | None = None,
) -> tf.Tensor:
  """Returns rows of `table` as `dtype`, and zeros for ids outside the table.

  The table's gradient is dense.
  """
  table, ids = tf.convert_to_tensor(table), indices.to_int32(ids)
  dtype = dtype or table.dtype
  _check_table_factor(factor, table)
  # Casting first saves an IPU memory. A host would only lose time by it.
  if device.tracing_for_ipu():
    table = tf.cast(table, dtype)
  if not (device.accepts(table) and ids.shape.is_fully_defined()):
    return tf.cast(embedding.embedding_lookup(table, ids), dtype)
  # Poplar's result for an id outside is undefined. Clipping keeps the order.
  clipped_ids = tf.clip_by_value(ids, 0, int(table.shape[0]) - 1)
  rows = poplar.embedding_lookup(table, clipped_ids, factor, ids_are_sorted)
  return tensors.zero_where_masked(rows, tf.equal(ids, clipped_ids))
