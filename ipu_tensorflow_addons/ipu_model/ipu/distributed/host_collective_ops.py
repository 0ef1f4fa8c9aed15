"""`ipu.distributed.host_collective_ops`: exchanges between hosts' values.

Every instance must call these in the same order, eagerly or in a function.
"""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.ipu_model.runtime import collectives


def allgather(value: TensorLike, tensor_name: str | None = None) -> tf.Tensor:
  """Returns the instances' values, on a new first axis."""
  return collectives.from_each_instance(tf.convert_to_tensor(value))


def allreduce(
  value: TensorLike,
  reduce_op: tf.distribute.ReduceOp | str,
  tensor_name: str | None = None,
) -> tf.Tensor:
  """Returns the sum or the mean of the instances' values. Integers truncate."""
  name = getattr(reduce_op, "name", reduce_op)
  if name not in ("SUM", "MEAN"):
    raise ValueError(f"Unsupported reduce op: {reduce_op!r}. Use SUM or MEAN.")
  reduce = tf.reduce_sum if name == "SUM" else tf.reduce_mean
  values = allgather(value)
  wide = tf.cast(values, tf.float32) if values.dtype == tf.float16 else values
  return tf.cast(reduce(wide, axis=0), values.dtype)


def broadcast(
  value: TensorLike, root_rank: int = 0, tensor_name: str | None = None
) -> tf.Tensor:
  """Returns the first instance's value. The SDK too ignores `root_rank`."""
  return allgather(value)[0]
