"""Makes the engine's own variables, and says how it treats any variable.

An IPU keeps such things as accumulators in buffers that TensorFlow never sees.
Here they are *hidden* variables: in no collection, checkpoint or initializer.
"""

from __future__ import annotations

import enum
from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, ShapeLike
from ipu_tensorflow_addons.compat import KERAS_3, patching, tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import system, tracing


class Role(enum.Enum):
  """Each replica has its own copy of any variable but the host's.

  A pipeline undoes the writes to a program's own, and to no others.
  """

  PROGRAM = enum.auto()
  BUFFER = enum.auto()
  SEED = enum.auto()  # That of a random generator of Keras 3's.
  HOST = enum.auto()


def hidden(
  dtype: DTypeLike, shape: ShapeLike | None = None, role: Role = Role.BUFFER
) -> tf.Variable:
  """Returns a variable of zeros. With no shape, it can be given any."""
  with tf.init_scope(), tf.device(None):
    variable = tf_internals.resource_variable_ops.ResourceVariable(
      tf.zeros([] if shape is None else shape, dtype),
      trainable=False,
      collections=[],
      shape=tf.TensorShape(shape),
      name="ipu_buffer",
    )
    if not tf.executing_eagerly():
      initializers(variable.graph).append(variable.initializer)
  set_role(variable.handle, role)
  tracing.keep_alive(variable)
  return variable


def initializers(graph: tf.Graph) -> list[tf.Operation]:
  """Returns those of a graph's hidden variables, for each session to run."""
  return tracing.kept_on(graph, "_ipu_initializers", [])


def set_role(handle: tf.Tensor, role: Role) -> None:
  tracing.origin(handle)._ipu_role = role


def role_of(handle: tf.Tensor) -> Role:
  return getattr(tracing.origin(handle), "_ipu_role", Role.PROGRAM)


def dtype_of(handle: tf.Tensor) -> tf.DType | None:
  """Returns a variable's dtype, or None if given anything but its handle."""
  if handle.dtype != tf.resource:
    return None
  data = tf_internals.resource_variable_ops.get_eager_safe_handle_data(handle)
  if data is None or len(data.shape_and_type) != 1:
    return None
  dtype = tf.as_dtype(data.shape_and_type[0].dtype)
  return None if dtype == tf.variant else dtype


def read(handle: tf.Tensor) -> tf.Tensor:
  return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype_of(handle))


def write(handle: tf.Tensor, value: tf.Tensor) -> None:
  tf_internals.gen_resource_variable_ops.assign_variable_op(handle, value)


@patching.wraps("keras.random.SeedGenerator.next", when=KERAS_3)
def give_each_replica_its_own_seeds(
  next_seed: patching.Function, generator: Any, *args: Any, **kwargs: Any
) -> tf.Tensor:
  """Keras 3 keeps seeds in a variable, whose copies must differ by replica."""
  state = generator.state.value
  if isinstance(state, tf.Variable):
    set_role(state.handle, Role.SEED)
  seed = next_seed(generator, *args, **kwargs)
  rank, _ = system.instance()
  if rank and not system.state.has_identical_replicas:
    return tf.add(seed, [rank, 0])  # They may all have the first one's state.
  return seed
