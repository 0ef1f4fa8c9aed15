"""Makes stock TensorFlow behave as IPU TensorFlow does in an `IPUStrategy`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, patching, tf_internals, traces
from ipu_tensorflow_addons.compat.patching import Function
from ipu_tensorflow_addons.ipu_model.ipu import (
  ipu_compiler,
  ipu_infeed_queue,
  ipu_strategy,
)
from ipu_tensorflow_addons.ipu_model.runtime import (
  errors,
  feeds,
  placement,
  programs,
  system,
)

_OURS = ("ipu_tensorflow_addons.",)
_LIBRARIES = (*_OURS, "keras.", "tensorflow.", "tf_keras.")

_HAS_SPLIT_DATASET = hasattr(keras.utils, "split_dataset")  # From Keras 2.10.
_HAS_DATASET_SAVE = hasattr(tf.data.Dataset, "save")  # From TensorFlow 2.10.
_HAS_FEATURE_SPACE = hasattr(keras.utils, "FeatureSpace")  # From Keras 2.12.


@patching.wraps("tf_internals.def_function.Function.__call__")
def run_functions_as_programs(
  call: Function, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
  """A `tf.function` that is placed on an IPU is a program, or part of one.

  XLA on a CPU cannot run queues, so there it ignores `jit_compile`.
  """
  if system.tracing.compiling:
    if function._jit_compile:
      if "_ipu_uncompiled" not in vars(function):
        function._ipu_uncompiled = tf.function(
          function.python_function,
          function.input_signature,
          autograph=function._autograph,
        )
      return function._ipu_uncompiled(*args, **kwargs)
    with system.tracing_with(placed_on=None):
      results = call(function, *args, **kwargs)
      if system.tracing.placed_on:
        function._ipu_is_traced_for_a_program = True
    return results
  with errors.untagging():
    if device := _ipu_for(function):
      return _program(function, device)(*args, **kwargs)
    is_on_ipu = placement.eager_ipu() is not None
    _forget_traces_for_elsewhere(function, is_on_ipu)
    if not is_on_ipu:
      return call(function, *args, **kwargs)
    with system.tracing_with(takes_eager_scope=True):
      return call(function, *args, **kwargs)


@patching.wraps("tf_internals.def_function.Function.get_concrete_function")
def give_traces_no_place(
  get: Function, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
  """A concrete function is placed where it is called, not where it is made."""
  is_ours = _is_from(_OURS, function)
  if not system.tracing.compiling:
    _forget_traces_for_elsewhere(function, is_on_ipu=False)
  with system.tracing_with(takes_eager_scope=is_ours):
    concrete = get(function, *args, **kwargs)
  concrete._ipu_is_ours = is_ours
  return concrete


@patching.wraps("tf_internals.ConcreteFunction.__call__")
def run_traces_as_programs(
  call: Function, concrete: Any, /, *args: Any, **kwargs: Any
) -> Any:
  """So one that is called in a scope for an IPU is a program."""
  is_part = system.tracing.compiling or getattr(concrete, "_ipu_is_ours", False)
  if not is_part and (device := _ipu_outside_sessions()):
    with errors.untagging():
      return _program(concrete, device)(*args, **kwargs)
  return call(concrete, *args, **kwargs)


@patching.wraps("tf_internals.xla._compile_internal")
def compile_clusters_as_programs(
  compile_with_xla: Function, computation: Function, inputs: Any = None
) -> Any:
  """In a scope for an IPU, `tf.xla.experimental.compile` makes a program."""
  if placement.current_ipu():
    return ipu_compiler.compile(computation, inputs)
  return compile_with_xla(computation, inputs)


def _ipu_for(function: Any) -> str | None:
  """Returns the IPU device on which a user's function is called, if any."""
  if isinstance(function, tf_internals.RestoredFunction):
    return _ipu_outside_sessions()
  if _is_from(_LIBRARIES, function):
    return None
  strategy = ipu_strategy.current()
  if strategy and function._jit_compile:
    return strategy.ipu_device
  return placement.ipu_that_runs()


def _ipu_outside_sessions() -> str | None:
  """A session itself compiles whatever has been placed in its graph."""
  is_for_session = not tf.compat.v1.executing_eagerly_outside_functions()
  return None if is_for_session else placement.ipu_that_runs()


def _is_from(packages: tuple[str, ...], function: Any) -> bool:
  module = getattr(function.python_function, "__module__", None) or ""
  return module.startswith(packages) and not module.endswith("_test")


def _program(function: Any, device: str) -> programs.Program:
  known = vars(function).setdefault("_ipu_programs", {})
  if device not in known:
    known[device] = programs.Program(function, device)
  return known[device]


def _forget_traces_for_elsewhere(function: Any, is_on_ipu: bool) -> None:
  """TensorFlow would use one trace on the host, on an IPU and in a program."""
  state = vars(function)
  was_in_a_program = state.pop("_ipu_is_traced_for_a_program", False)
  has_moved = is_on_ipu != state.get("_ipu_was_on_an_ipu", False)
  if was_in_a_program or (has_moved and not _is_from(_OURS, function)):
    traces.forget(function)
    state["_ipu_was_on_an_ipu"] = is_on_ipu


@patching.wraps("tensorflow.compat.v2.data.Dataset.__iter__")
def iterate_with_an_infeed(
  iterate: Function, dataset: tf.data.Dataset
) -> tf.data.Iterator:
  """In an `IPUStrategy`'s scope, `iter(dataset)` gives an infeed's iterator."""
  strategy = ipu_strategy.current()
  wants_infeed = strategy is not None and strategy.enable_dataset_iterators
  if wants_infeed and not feeds.is_reading_on_host():
    return ipu_infeed_queue.IPUOwnedIterator(dataset)
  return iterate(dataset)


@patching.wraps(
  "tensorflow.compat.v2.data.Dataset.as_numpy_iterator",
  "tf_internals.multi_device_iterator_ops.OwnedMultiDeviceIterator.__init__",
  "keras.Model.fit",
  "keras.Model.evaluate",
  "keras.Model.predict",
  "keras.Model.train_on_batch",
  "keras.Model.test_on_batch",
  "keras.Model.predict_on_batch",
  "keras.layers.Discretization.adapt",
  "keras.layers.IntegerLookup.adapt",
  "keras.layers.Normalization.adapt",
  "keras.layers.StringLookup.adapt",
  "keras.layers.TextVectorization.adapt",
)
def read_datasets_on_the_host(read: Function, *args: Any, **kwargs: Any) -> Any:
  """The stock forms of these read a dataset on the host, not by an infeed."""
  with feeds.reading_on_host():
    return read(*args, **kwargs)


@patching.wraps(
  "keras.src.engine.base_preprocessing_layer:PreprocessingLayer.adapt",
  when=not KERAS_3,
)
def adapt_other_layers_on_the_host(
  read: Function, *args: Any, **kwargs: Any
) -> Any:
  """A program's own layer inherits this, which reads a dataset on the host."""
  with feeds.reading_on_host():
    return read(*args, **kwargs)


@patching.wraps("keras.utils.FeatureSpace.adapt", when=_HAS_FEATURE_SPACE)
def adapt_features_on_the_host(
  read: Function, *args: Any, **kwargs: Any
) -> Any:
  """`FeatureSpace` reads a dataset on the host, not by an infeed."""
  with feeds.reading_on_host():
    return read(*args, **kwargs)


@patching.wraps(
  "keras.src.utils.dataset_utils:_convert_dataset_to_list",
  when=_HAS_SPLIT_DATASET,
)
def split_datasets_on_the_host(
  read: Function, *args: Any, **kwargs: Any
) -> Any:
  """`split_dataset` reads a dataset on the host, not by an infeed."""
  with feeds.reading_on_host():
    return read(*args, **kwargs)


@patching.wraps(
  "tensorflow.compat.v2.data.Dataset.save", when=_HAS_DATASET_SAVE
)
def save_datasets_on_the_host(read: Function, *args: Any, **kwargs: Any) -> Any:
  """Saving a dataset reads it on the host, not by an infeed."""
  with feeds.reading_on_host():
    return read(*args, **kwargs)
