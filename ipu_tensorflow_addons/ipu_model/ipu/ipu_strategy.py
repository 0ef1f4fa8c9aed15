"""`ipu.ipu_strategy`: the distribution strategy of an IPU device."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Callable, Iterator, Mapping, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.compat import tf_internals
from ipu_tensorflow_addons.ipu_model.ipu.ops import cross_replica_ops
from ipu_tensorflow_addons.ipu_model.runtime import replicas, system


class _Extended(tf_internals.one_device_strategy.OneDeviceExtended):
  """Makes a reduction inside a program act across the IPU's replicas."""

  def _reduce_to(
    self,
    reduce_op: tf.distribute.ReduceOp,
    value: TensorLike,
    destinations: Any,
    options: Any = None,
  ) -> TensorLike:
    # `fit` has summed the replicas' gradients before it traces their update.
    if not system.tracing.compiling or system.tracing.identical_replicas:
      return value
    if reduce_op == tf.distribute.ReduceOp.MEAN:
      return cross_replica_ops.cross_replica_mean(value)
    return cross_replica_ops.cross_replica_sum(value)


class IPUStrategyV1(tf.compat.v1.distribute.OneDeviceStrategy):
  """Runs functions on an IPU device. To TensorFlow, it has one replica.

  Attributes:
    ipu_device: The device that programs run on.
    enable_dataset_iterators: Whether `iter(dataset)` in its scope is an infeed.
    enable_keras_extensions: Whether models made in its scope are IPU Keras's.
  """

  supports_loss_scaling = True

  def __init__(
    self,
    ipu_device: str = "/device:IPU:0",
    cpu_device: str = "/device:CPU:0",
    enable_dataset_iterators: bool = True,
    enable_keras_extensions: bool = True,
  ) -> None:
    tf.compat.v1.distribute.Strategy.__init__(self, _Extended(self, cpu_device))
    self.ipu_device = ipu_device
    self.enable_dataset_iterators = enable_dataset_iterators
    self.enable_keras_extensions = enable_keras_extensions
    self._programs: weakref.WeakKeyDictionary[Callable[..., Nest], _Program] = (
      weakref.WeakKeyDictionary()
    )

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
    is_tf_function = hasattr(fn, "python_function")
    if tf.executing_eagerly() and not is_tf_function:
      raise ValueError(
        "IPUStrategy.run does not support eager execution. Decorate the "
        "function with tf.function."
      )
    for value in tf.nest.flatten([args, dict(kwargs)]):
      replicas.refuse_float64(value, "input")
    if system.tracing.compiling:  # It is part of a program already.
      with self.replica_scope():
        return _unwrapped(fn)(*args, **kwargs)

    program = self._programs.get(fn) if is_tf_function else None
    if program is None or program.generation != system.state.generation:
      program = _Program(self, _unwrapped(fn))
      if is_tf_function:
        self._programs[fn] = program
    return program(*args, **kwargs)

  experimental_run_v2 = run


IPUStrategy = IPUStrategyV1


def current() -> IPUStrategyV1 | None:
  """Returns the `IPUStrategy` whose scope is open, if there is one."""
  strategy = tf.distribute.get_strategy()
  return strategy if isinstance(strategy, IPUStrategyV1) else None


def _unwrapped(fn: Callable[..., Nest]) -> Callable[..., Nest]:
  """Returns the Python function of a `tf.function`, with its AutoGraph.

  That drops any `jit_compile`, since XLA on a CPU cannot run queues.
  """
  python_function = getattr(fn, "python_function", fn)
  if not getattr(fn, "_autograph", True):
    return python_function
  return replicas.with_autograph(python_function)


class _Program:
  """A function, traced for every replica of the configuration in force.

  Attributes:
    generation: The `system.state.generation` for which it is valid.
  """

  def __init__(
    self, strategy: IPUStrategyV1, function: Callable[..., Nest]
  ) -> None:
    self.generation = system.state.generation
    self._replicas = 1

    def on_device(*args: Any, **kwargs: Any) -> Nest:
      def replica() -> Nest:
        with strategy.replica_scope():
          results = function(*args, **kwargs)
        return tf.nest.map_structure(
          lambda y: None if isinstance(y, tf.Operation) else y, results
        )

      results = replicas.run(replica, strategy.ipu_device)
      self._replicas = system.state.replicas
      return results

    self._function = tf.function(on_device, autograph=False)

  def __call__(self, *args: Any, **kwargs: Any) -> Nest:
    # Outfeeds read this while the program runs, and others may have run since.
    system.state.replicas = self._replicas
    return self._function(*args, **kwargs)
