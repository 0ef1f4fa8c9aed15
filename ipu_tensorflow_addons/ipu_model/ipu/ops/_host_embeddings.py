"""Tables that stay on the host, and that their own gradients update."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator, NoReturn, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import DTypeLike, ShapeLike, TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ops import _guards
from ipu_tensorflow_addons.ipu_model.runtime import (
  accumulation,
  errors,
  markers,
  variables,
)
from ipu_tensorflow_addons.ipu_model.runtime.variables import Role

_STRATEGIES = ("TOKEN", "ENCODING")

_registered: set[str] = set()


class HostEmbeddingOptimizerSpec:
  """Has each row that is looked up descend its gradient, at this rate."""

  def __init__(
    self, learning_rate: float, optimizer_name: str | None = None
  ) -> None:
    self._learning_rate = learning_rate
    self._optimizer_name = optimizer_name or "SGD"

  def get_learning_rate(self) -> float:
    return self._learning_rate

  def create_lookup_instruction(
    self,
    embedding_tensor: tf.Variable,
    indices: tf.Tensor,
    slot_vars: Sequence[tf.Variable],
    partition_strategy: str,
    name: str,
  ) -> tf.Tensor:
    """Returns `[N, width]`: the rows of N indices."""
    rows = tf.stop_gradient(tf.gather(embedding_tensor, indices))
    if not self._learning_rate:
      return rows

    @tf.custom_gradient
    def train(dummy: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
      def update(upstream: tf.Tensor) -> tf.Tensor:
        change = -self._learning_rate * tf.convert_to_tensor(upstream)
        done = _add_rows(self._recipient(embedding_tensor), indices, change)
        with tf.control_dependencies([done]):
          return tf.zeros_like(dummy) * tf.identity(dummy)

      return tf.identity(rows), update

    return train(tf.convert_to_tensor(_dummy(embedding_tensor, name)))

  def create_register_instruction(
    self, embedding_tensor: tf.Variable, slot_vars: Sequence[Any], name: str
  ) -> tf.Operation | None:
    return errors.run_on_host(functools.partial(_register, name))

  def create_deregister_instruction(
    self, embedding_tensor: tf.Variable, slot_vars: Sequence[Any], name: str
  ) -> tf.Operation | None:
    return errors.run_on_host(functools.partial(_registered.discard, name))

  def create_slot_variables(
    self, embedding_tensor: tf.Variable, name: str
  ) -> list[tf.Variable]:
    return []

  def _recipient(self, table: tf.Variable) -> tf.Variable:
    """Returns the variable to which the changes of rows are added."""
    return table


class HostEmbeddingSGDGAOptimizerSpec(HostEmbeddingOptimizerSpec):
  """Holds the changes until the next update, if gradients are accumulated."""

  def __init__(self, learning_rate: float, accumulation_factor: int) -> None:
    super().__init__(learning_rate, "SGD+GA")
    self._accumulation_factor = accumulation_factor

  def get_accumulation_factor(self) -> int:
    return self._accumulation_factor

  def _recipient(self, table: tf.Variable) -> tf.Variable:
    postponed = accumulation.postponed_work()
    if postponed is None or self._accumulation_factor <= 1:
      return table
    changes = variables.hidden(table.dtype, table.shape)

    def apply() -> list[tf.Operation]:
      rows = tf.range(table.shape[0])
      with tf.control_dependencies([_add_rows(table, rows, changes)]):
        return [changes.assign(tf.zeros_like(changes), read_value=False)]

    postponed.append(apply)
    return changes


class HostEmbedding:
  """A table on the host, which programs can read while it is registered."""

  def __init__(
    self,
    name: str,
    embedding_tensor: tf.Variable | tf.Tensor,
    partition_strategy: str = "TOKEN",
    optimizer_spec: HostEmbeddingOptimizerSpec | None = None,
  ) -> None:
    if not tf.is_tensor(embedding_tensor):
      raise ValueError(
        f"HostEmbedding embedding_tensor is not a tensorflow tensor, but a "
        f"{type(embedding_tensor).__name__}."
      )
    if optimizer_spec is None:
      optimizer_spec = HostEmbeddingOptimizerSpec(0)
    if not isinstance(optimizer_spec, HostEmbeddingOptimizerSpec):
      raise ValueError(
        "HostEmbedding optimizer_spec is not a HostEmbeddingOptimizerSpec, but "
        f"{optimizer_spec!r}."
      )
    if partition_strategy not in _STRATEGIES:
      raise ValueError(
        f"Unknown partition strategy {partition_strategy!r}. Use one of "
        f"{_STRATEGIES}."
      )
    self._name, self._spec = name, optimizer_spec
    self._partition_strategy = partition_strategy
    self._tensor = self._table = embedding_tensor
    if not hasattr(embedding_tensor, "handle"):
      # A program can use only a resource variable, so it is given a copy.
      dtype = embedding_tensor.dtype.base_dtype
      self._table = variables.hidden(dtype, embedding_tensor.shape)
    variables.set_role(self._table.handle, Role.HOST)
    self._slots = self._spec.create_slot_variables(self._table, name)
    self._instructions: list[list[Any]] = []
    if not tf.compat.v1.executing_eagerly_outside_functions():
      with tf.init_scope():  # The graph may be final by the time of a run.
        self._instructions = [self._open(), self._close()]

  def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
      "A HostEmbedding cannot be called. Use `with "
      "embedding.register(session)`."
    )

  def get_embedding_tensor(self) -> tf.Variable | tf.Tensor:
    return self._tensor

  def register(
    self, session: tf.compat.v1.Session | None = None
  ) -> contextlib.AbstractContextManager[HostEmbedding]:
    """Returns the scope in which programs that look rows up can run."""
    if self._instructions and session is None:
      raise ValueError(
        "HostEmbedding.register requires a session in graph mode."
      )
    return self._registering(session)

  def lookup(self, indices: TensorLike, clip_indices: bool = True) -> tf.Tensor:
    """Returns the rows of int32 indices, as `indices.shape + [width]`."""
    indices = _guards.check_input(indices, "A host embedding", [tf.int32])
    length, width = self._table.shape.as_list()
    flat = tf.reshape(indices, [-1])
    if clip_indices:
      flat = tf.clip_by_value(flat, 0, length - 1)
    check = errors.run_on_host(functools.partial(_check_registered, self._name))
    with tf.control_dependencies([check]):
      rows = self._spec.create_lookup_instruction(
        self._table, flat, self._slots, self._partition_strategy, self._name
      )
    return tf.reshape(rows, [*indices.shape, width])

  @contextlib.contextmanager
  def _registering(self, session: Any) -> Iterator[HostEmbedding]:
    if self._instructions:
      opening, closing = self._instructions
      session.run(opening)
    else:
      self._open()
    try:
      yield self
    finally:
      session.run(closing) if self._instructions else self._close()

  def _open(self) -> list[Any]:
    arguments = (self._table, self._slots, self._name)
    done = [self._spec.create_register_instruction(*arguments)]
    if self._table is not self._tensor:
      with tf.control_dependencies(done):
        done.append(self._table.assign(self._tensor, read_value=False))
    return done

  def _close(self) -> list[Any]:
    arguments = (self._table, self._slots, self._name)
    done = [self._spec.create_deregister_instruction(*arguments)]
    if self._table is not self._tensor and hasattr(self._tensor, "assign"):
      done.append(self._tensor.assign(self._table).op)
    return done


def create_host_embedding(
  name: str,
  shape: ShapeLike,
  dtype: DTypeLike,
  partition_strategy: str = "TOKEN",
  optimizer_spec: HostEmbeddingOptimizerSpec | None = None,
  initializer: TensorLike | None = None,
) -> HostEmbedding:
  """Returns the embedding of a new variable, which is called `name`.

  `initializer` is that variable's first value. It is zeros by default.
  """
  with tf.device("/device:CPU:0"):
    table = tf.compat.v1.get_variable(
      name,
      initializer=tf.zeros(shape, dtype)
      if initializer is None
      else initializer,
      use_resource=True,
    )
  return HostEmbedding(name, table, partition_strategy, optimizer_spec)


def _dummy(table: tf.Variable, name: str) -> tf.Variable:
  """Returns the trainable scalar whose gradient updates a table."""
  if not hasattr(table, "_ipu_dummy"):
    with tf.init_scope():
      table._ipu_dummy = tf.compat.v1.get_variable(
        f"{name}/__dummy",
        [],
        table.dtype,
        tf.compat.v1.zeros_initializer(),
        use_resource=True,
      )
  return table._ipu_dummy


def _add_rows(
  table: tf.Variable, indices: tf.Tensor, rows: TensorLike
) -> tf.Operation:
  op = tf.raw_ops.ResourceScatterAdd(
    resource=table.handle, indices=indices, updates=rows
  )
  markers.mark(op, markers.Kind.IN_TURN)  # The replicas share the table.
  return op


def _register(name: str) -> None:
  if name in _registered:
    raise errors.failed_precondition(
      f"A host embedding with the name '{name}' already exists. Register each "
      "name once at a time."
    )
  _registered.add(name)


def _check_registered(name: str) -> None:
  if name not in _registered:
    raise errors.failed_precondition(
      f"The host embedding '{name}' is not registered. Run the program inside "
      "`with embedding.register(session)`."
    )
