"""`ipu.distributed.popdist_strategy`: the strategy of several instances."""

from __future__ import annotations

import contextvars
import functools
from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import TensorLike
from ipu_tensorflow_addons.compat import KERAS_3, keras_internals, patching
from ipu_tensorflow_addons.compat.saving import context_variables
from ipu_tensorflow_addons.ipu_model.ipu import (
  _popdist_tensorflow,
  ipu_strategy,
  popdist,
)
from ipu_tensorflow_addons.ipu_model.ipu.config import IPUConfig
from ipu_tensorflow_addons.ipu_model.ipu.distributed import host_collective_ops
from ipu_tensorflow_addons.ipu_model.runtime import system, tracing

# Whether every instance is making or reading the variables that this one is.
_in_step = contextvars.ContextVar("in_step", default=True)


class _VariableKind(type):
  """Makes `isinstance` go by how a PopDistStrategy has made a variable."""

  def __instancecheck__(cls, variable: object) -> bool:
    return getattr(
      getattr(variable, "value", None), "_ipu_kind", None
    ) is cls or (getattr(variable, "_ipu_kind", None) is cls)


class IPUMirroredVariable(metaclass=_VariableKind):
  """A variable that every replica starts from one value, and updates alike."""


class IPUSyncOnReadVariable(metaclass=_VariableKind):
  """A variable of which each replica holds a part, as a metric's are."""


class _ReducedOnRead:
  """Has the host read a variable as the sum or the mean of every instance's."""

  aggregation: tf.VariableAggregation

  def _read_variable_op(self, *args: Any, **kwargs: Any) -> tf.Tensor:
    own = super()._read_variable_op(*args, **kwargs)  # type: ignore[misc]
    how = self.aggregation.name
    if how == "NONE" or not (tf.executing_eagerly() and _in_step.get()):
      return own
    if how == "ONLY_FIRST_REPLICA":
      return host_collective_ops.broadcast(own)
    return host_collective_ops.allreduce(own, how)


@functools.lru_cache(maxsize=None)
def _reduced_on_read(kind: type) -> type:
  return type(kind.__name__, (_ReducedOnRead, kind), {})


class _Extended(ipu_strategy._Extended):
  """Counts every instance's replicas, and starts variables from the first's."""

  _global_batch_size = False  # Or Keras 2 would divide an input's batch size.

  @property
  def _num_replicas_in_sync(self) -> int:
    return popdist.getNumTotalReplicas()

  def _reduce_to(
    self,
    reduce_op: tf.distribute.ReduceOp,
    value: TensorLike,
    destinations: Any,
    options: Any = None,
  ) -> TensorLike:
    if not system.tracing.compiling:
      return host_collective_ops.allreduce(value, reduce_op)
    if not self._container_strategy().add_ipu_cross_replica_reductions:
      return value
    return super()._reduce_to(reduce_op, value, destinations, options)

  def _create_variable(
    self, next_creator: Callable[..., tf.Variable], **kwargs: Any
  ) -> tf.Variable:
    is_partial = (
      kwargs.get("synchronization") == tf.VariableSynchronization.ON_READ
    )
    if not is_partial and _in_step.get() and popdist.getNumInstances() > 1:
      kwargs["initial_value"] = _first_instances(
        kwargs["initial_value"], kwargs.get("dtype")
      )
    variable = super()._create_variable(next_creator, **kwargs)
    variable._ipu_kind = (
      IPUSyncOnReadVariable if is_partial else IPUMirroredVariable
    )
    if is_partial and popdist.getNumInstances() > 1:
      variable.__class__ = _reduced_on_read(variable.__class__)
    return variable


class PopDistStrategy(ipu_strategy._Strategy):
  """Runs functions on the replicas of every instance, which TensorFlow counts.

  So Keras divides a mean loss by their number, and the sum of their gradients
  is a mean. To make a variable is an exchange, in which every instance takes
  part. So is the host's reading of one that is synchronized on read.
  """

  _EXTENDED = _Extended

  def __init__(
    self,
    ipu_device: str = "/device:IPU:0",
    add_ipu_cross_replica_reductions: bool = True,
    enable_dataset_iterators: bool = True,
    enable_keras_extensions: bool = True,
  ) -> None:
    popdist.init()
    super().__init__(
      ipu_device,
      enable_dataset_iterators=enable_dataset_iterators,
      enable_keras_extensions=enable_keras_extensions,
    )
    self.add_ipu_cross_replica_reductions = add_ipu_cross_replica_reductions

  def update_ipu_config(self, config: IPUConfig) -> None:
    """Tells a configuration which instance it is for."""
    _popdist_tensorflow.set_ipu_config(config, configure_device=False)


def _first_instances(initial_value: Any, dtype: tf.DType | None) -> Any:
  """Returns a variable's first value, as the first instance has it."""
  value = initial_value
  if callable(value):
    with tf.init_scope():
      value = value()
  if hasattr(value, "checkpoint_position"):  # Each restores it for itself.
    return value
  value = tracing.evaluated(value) if tf.is_tensor(value) else value
  with tf.init_scope():
    return host_collective_ops.broadcast(tf.convert_to_tensor(value, dtype))


@patching.wraps(
  "keras.src.saving.saving_lib:get_attr_skipset",
  when=KERAS_3
  and hasattr(keras_internals.module("saving.saving_lib"), "get_attr_skipset"),
)
def make_samples_alone(list_attributes: patching.Function, kind: str) -> Any:
  """To save, which one instance may do alone, Keras 3 makes an optimizer."""
  with context_variables.setting(_in_step, False):
    return list_attributes(kind)


@patching.wraps("keras.src.saving.saving_lib:_save_state", when=KERAS_3)
def save_metrics_alone(
  save: patching.Function, *args: Any, **kwargs: Any
) -> None:
  """Keras 3 may read a metric as it saves, which one instance may do alone."""
  with context_variables.setting(_in_step, False):
    save(*args, **kwargs)
