"""`ipu.ipu_strategy`: the distribution strategy of an IPU device."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Callable, Iterator, Mapping, Sequence

import tensorflow as tf
from tensorflow.python.distribute import one_device_strategy
from tensorflow.python.eager import def_function

from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.ipu.ops import cross_replica_ops
from ipu_tensorflow_addons.ipu_model.runtime import replicas, system


class _Extended(one_device_strategy.OneDeviceExtended):
  def _reduce_to(
    self, reduce_op: Any, value: Any, destinations: Any, options: Any = None
  ) -> Any:
    # Keras sums the replicas' gradients before it traces their one update.
    if not system.tracing.compiling or system.tracing.identical_replicas:
      return value
    if reduce_op == tf.distribute.ReduceOp.MEAN:
      return cross_replica_ops.cross_replica_mean(value)
    return cross_replica_ops.cross_replica_sum(value)


class IPUStrategyV1(tf.compat.v1.distribute.OneDeviceStrategy):
  """Runs functions on an IPU device. To TensorFlow, it has one replica."""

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
    self._programs: weakref.WeakKeyDictionary[Any, _Program] = (
      weakref.WeakKeyDictionary()
    )

  @contextlib.contextmanager
  def replica_scope(self) -> Iterator[None]:
    """Has what is traced inside belong to a replica on the IPU."""
    if (
      tf.distribute.get_strategy() is self
      and tf.distribute.get_replica_context()
    ):
      entered: Any = contextlib.nullcontext()
    else:
      entered = self.scope()
    replica, device = (
      tf.distribute.ReplicaContext(self, 0),
      tf.device(self.ipu_device),
    )
    with entered, replica, device, system.tracing_with(compiling=True):
      yield

  def run(
    self,
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    options: Any = None,
  ) -> Any:
    """Returns the results of `fn` on the first replica."""
    kwargs = kwargs or {}
    is_function = hasattr(fn, "python_function")
    if tf.executing_eagerly() and not is_function:
      raise ValueError(
        "IPUStrategy.run does not support eager execution. Decorate the "
        "function with tf.function."
      )
    for value in tf.nest.flatten([args, dict(kwargs)]):
      replicas.refuse_float64(value, "input")
    if system.tracing.compiling:
      with self.replica_scope():
        return _uncompiled(fn)(*args, **kwargs)

    program = self._programs.get(fn) if is_function else None
    if program is None or program.generation != system.state.generation:
      program = _Program(self, _uncompiled(fn))
      if is_function:
        self._programs[fn] = program
    return program(*args, **kwargs)

  experimental_run_v2 = run


IPUStrategy = IPUStrategyV1


def current() -> IPUStrategyV1 | None:
  strategy = tf.distribute.get_strategy()
  return strategy if isinstance(strategy, IPUStrategyV1) else None


def _uncompiled(fn: Callable[..., Any]) -> Callable[..., Any]:
  """XLA on the CPU has neither iterators nor a way to reach the host."""
  python_function = getattr(fn, "python_function", fn)
  if not getattr(fn, "_autograph", True):
    return python_function
  return replicas.with_autograph(python_function)


def install() -> None:
  """Has the functions that a program calls run uncompiled, as it does."""

  @patching.around(def_function.Function, "__call__")
  def _(
    original: Callable[..., Any], fn: Any, *args: Any, **kwargs: Any
  ) -> Any:
    if system.tracing.compiling and fn._jit_compile:
      if "_ipu_uncompiled" not in vars(fn):
        fn._ipu_uncompiled = tf.function(
          fn.python_function, fn.input_signature, autograph=fn._autograph
        )
      fn = fn._ipu_uncompiled
    return original(fn, *args, **kwargs)


class _Program:
  """A function, traced for the configuration in force."""

  def __init__(
    self, strategy: IPUStrategyV1, function: Callable[..., Any]
  ) -> None:
    self.generation = system.state.generation
    self._replicas = 1

    def on_device(*args: Any, **kwargs: Any) -> Any:
      def replica() -> Any:
        with strategy.replica_scope():
          results = function(*args, **kwargs)
        return tf.nest.map_structure(
          lambda y: None if isinstance(y, tf.Operation) else y, results
        )

      results = replicas.run(replica, strategy.ipu_device)
      self._replicas = system.state.replicas
      return results

    self._function = tf.function(on_device, autograph=False)

  def __call__(self, *args: Any, **kwargs: Any) -> Any:
    system.state.replicas = self._replicas
    return self._function(*args, **kwargs)
