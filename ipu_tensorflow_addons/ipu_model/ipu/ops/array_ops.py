"""The smaller modules of `ipu.ops`, each of one or two functions."""

from __future__ import annotations

import functools
from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import dropout as portable_dropout
from ipu_tensorflow_addons.backends.portable import embedding, tensors
from ipu_tensorflow_addons.ipu_model.ipu.ops import guards
from ipu_tensorflow_addons.ops import dropout as dropout_checks
from ipu_tensorflow_addons.ops import linear

_NUMBERS = (*guards.FLOATS, tf.int32)


def dropout(
  x: Any,
  rate: float = 0.5,
  noise_shape: Any = None,
  seed: Any = None,
  name: str | None = None,
  **kwargs: Any,
) -> tf.Tensor:
  x = guards.data(x, "dropout", _NUMBERS)
  sizes, pair = dropout_checks.checked(x, rate, noise_shape, seed)
  result = portable_dropout.dropout(x, rate, sizes, pair)
  if kwargs.get("ref", True):
    return result
  reason = LookupError("No gradient defined for IpuDropoutNoRef. Use ref=True.")
  return guards.without_gradient(result, reason)


def embedding_lookup(
  params: Any,
  ids: Any,
  serialization_factor: int = 1,
  indices_are_sorted: bool = False,
  name: str | None = None,
) -> tf.Tensor:
  table = guards.data(params, "embedding_lookup", _NUMBERS)
  ids = guards.data(ids, "The ids of embedding_lookup", [tf.int32])
  linear.check_table_factor(serialization_factor, table)
  rows = embedding.embedding_lookup(
    tf.reshape(table, [table.shape[0], -1]), ids
  )
  return tf.reshape(rows, [*tensors.shape_of(ids), *table.shape[1:]])


def serialized_matmul(
  a: Any,
  b: Any,
  serialization_factor: int,
  serialization_dimension: str,
  transpose_a: bool = False,
  transpose_b: bool = False,
  name: str | None = None,
) -> tf.Tensor:
  a = tf.convert_to_tensor(a)
  b = tf.convert_to_tensor(b, a.dtype)
  if min(a.shape.rank, b.shape.rank) < 2:
    raise ValueError(
      f"`a` and `b` need a rank of 2 or more, but are {a.shape} and {b.shape}."
    )
  a = tf.linalg.matrix_transpose(a) if transpose_a else a
  b = tf.linalg.matrix_transpose(b) if transpose_b else b
  linear.check_matmul_factor(
    serialization_factor, serialization_dimension, a, b
  )
  multiply = tensors.matmul if b.shape.rank == 2 else tf.matmul
  return tf.cast(multiply(tensors.widen(a), tensors.widen(b)), a.dtype)


def segment_sum(
  data: Any, segment_ids: Any, num_segments: int, name: str | None = None
) -> tf.Tensor:
  data = guards.data(data, "segment_sum", _NUMBERS)
  return tf.math.unsorted_segment_sum(data, segment_ids, num_segments, name)


def sequence_slice(
  dst: Any,
  src: Any,
  num_elems: Any,
  src_offsets: Any,
  dst_offsets: Any,
  zero_unused: bool,
) -> tf.Tensor:
  dst, src = (guards.data(x, "sequence_slice", _NUMBERS) for x in (dst, src))
  vectors = [
    tf.convert_to_tensor(v, tf.int32)
    for v in (num_elems, src_offsets, dst_offsets)
  ]
  shapes = {tuple(vector.shape) for vector in vectors}
  if len(shapes) > 1 or vectors[0].shape.rank != 1 or vectors[0].shape[0] == 0:
    raise ValueError(
      "`num_elems` and the offsets must be vectors of one length above 0, but "
      f"their shapes are {shapes}."
    )
  if src.shape[1:] != dst.shape[1:]:
    raise ValueError(
      f"`src` and `dst` must agree beyond axis 0, but are {src.shape} and "
      f"{dst.shape}."
    )
  counts, sources, targets = vectors
  # How far into each run each row of `dst` is.
  depth = tf.range(dst.shape[0])[:, None] - targets
  inside = (depth >= 0) & (depth < counts)
  rows = tf.reduce_max(tf.where(inside, sources + depth, 0), axis=1)
  written = tf.reshape(
    tf.reduce_any(inside, 1), [-1] + [1] * (dst.shape.rank - 1)
  )
  return tf.where(
    written, tf.gather(src, rows), tf.zeros_like(dst) if zero_unused else dst
  )


def normalise_image(
  image: Any,
  channel_offsets: Any,
  channel_scales: Any,
  scale: float = 1,
  name: str | None = None,
) -> tf.Tensor:
  image = guards.data(image, "normalise_image", (*guards.FLOATS, tf.uint8))
  if image.shape[-1] != 3:
    raise ValueError(f"`image` must have 3 channels, but is {image.shape}.")
  pixels, offsets, scales = (
    tf.cast(x, tf.float32) for x in (image, channel_offsets, channel_scales)
  )
  pixels = (pixels * scale - offsets) * scales
  padded = tf.concat([pixels, tf.zeros_like(pixels[..., :1])], axis=-1)
  return tf.cast(padded, tf.float16 if image.dtype == tf.uint8 else image.dtype)


def outlined_function(
  func: Callable[..., Any] | None = None,
  unique_sharding: bool = False,
  keep_input_layouts: bool | None = None,
  name: str | None = None,
) -> Callable[..., Any]:
  if func is None:
    return outlined_function

  @functools.wraps(func)
  def positional_only(*args: Any) -> Any:
    return func(*args)

  return positional_only


def recomputation_checkpoint(tensors: Any, name: str | None = None) -> Any:
  return tf.nest.map_structure(tf.identity, tensors)


def get_activation_name(identifier: Any) -> str:
  """Like the SDK's, it does not know the functions of `keras.activations`."""
  if isinstance(identifier, str):
    return identifier
  if getattr(identifier, "__module__", None) not in (
    "tensorflow.python.keras.activations",
    "tensorflow.python.ops.math_ops",
  ):
    raise TypeError(f"Unrecognized function {identifier!r}. Give its name.")
  return identifier.__name__
