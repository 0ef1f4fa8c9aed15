"""`ipu.ipu_strategy`: the distribution strategy of an IPU device."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Callable, Iterator, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.ipu_model.runtime import (
  collectives,
  placement,
  programs,
  system,
  tracing,
)


class _Extended(tf_internals.one_device_strategy.OneDeviceExtended):
  """Makes a reduction inside a program act across the IPU's replicas."""

  def _reduce_to(
    self,
    reduce_op: tf.distribute.ReduceOp,
    value: TensorLike,
    destinations: Any,
    options: Any = None,
  ) -> TensorLike:
    if not system.tracing.compiling:
      return value
    if reduce_op == tf.distribute.ReduceOp.MEAN:
      return collectives.all_mean(value)
    return collectives.all_sum(value)

  def _create_variable(
    self, next_creator: Callable[..., tf.Variable], **kwargs: Any
  ) -> tf.Variable:
    variable = super()._create_variable(next_creator, **kwargs)
    device = self._container_strategy().ipu_device
    placement.place(variable, tf_internals.device_util.canonicalize(device))
    return variable

  def _distribute_datasets_from_function(
    self, dataset_fn: Callable[..., tf.data.Dataset], options: Any = None
  ) -> tf.data.Dataset:
    return dataset_fn(tf.distribute.InputContext())

  def _experimental_distribute_dataset(
    self, dataset: tf.data.Dataset, options: Any = None
  ) -> tf.data.Dataset:
    return dataset


class _Strategy(tf.compat.v1.distribute.OneDeviceStrategy):
  """Runs functions on an IPU device.

  Attributes:
    ipu_device: The device that programs run on.
    enable_dataset_iterators: Whether `iter(dataset)` in its scope is an infeed.
    enable_keras_extensions: Whether models made in its scope are IPU Keras's.
  """

  supports_loss_scaling = True
  _EXTENDED = _Extended

  def __init__(
    self,
    ipu_device: str = "/device:IPU:0",
    cpu_device: str = "/device:CPU:0",
    enable_dataset_iterators: bool = True,
    enable_keras_extensions: bool = True,
  ) -> None:
    tf.compat.v1.distribute.Strategy.__init__(
      self, self._EXTENDED(self, cpu_device)
    )
    self.ipu_device = ipu_device
    self.enable_dataset_iterators = enable_dataset_iterators
    self.enable_keras_extensions = enable_keras_extensions
    self._programs: weakref.WeakKeyDictionary[
      Callable[..., Nest], programs.Program
    ] = weakref.WeakKeyDictionary()

  @contextlib.contextmanager
  def replica_scope(self) -> Iterator[None]:
    """Opens a scope whose operations are traced as one replica's on the IPU."""
    is_current = tf.distribute.get_strategy() is self
    in_replica = is_current and tf.distribute.get_replica_context() is not None
    with contextlib.ExitStack() as scopes:
      if not in_replica:
        scopes.enter_context(self.scope())
      scopes.enter_context(tf.distribute.ReplicaContext(self, 0))
      scopes.enter_context(tf.device(self.ipu_device))
      scopes.enter_context(system.tracing_with(compiling=True))
      yield

  def run(
    self,
    fn: Callable[..., Nest],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    options: tf.distribute.RunOptions | None = None,
  ) -> Nest:
    """Runs `fn` on every replica, and returns the first one's results."""
    kwargs = kwargs or {}
    is_traceable = hasattr(fn, "python_function") or hasattr(fn, "graph")
    if tf.executing_eagerly() and not is_traceable:
      raise ValueError(
        "IPUStrategy.run does not support eager execution. Decorate the "
        "function with tf.function."
      )
    for value in tf.nest.flatten([args, dict(kwargs)]):
      programs.refuse_float64(value, "input")
    if system.tracing.compiling:  # It is part of a program already.
      with self.replica_scope():
        return tracing.python_form(fn)(*args, **kwargs)

    program = self._programs.get(fn) if is_traceable else None
    if program is None:
      program = programs.Program(fn, self.ipu_device, self.replica_scope)
      if is_traceable:
        self._programs[fn] = program
    return program(*args, **kwargs)

  experimental_run_v2 = run


class IPUStrategyV1(_Strategy):
  """The strategy of one process. To TensorFlow, it has one replica."""


IPUStrategy = IPUStrategyV1


def current() -> _Strategy | None:
  """Returns the strategy for IPUs whose scope is open, if there is one."""
  strategy = tf.distribute.get_strategy()
  return strategy if isinstance(strategy, _Strategy) else None
