"""Hints to an IPU's compiler and to the back ends. They change no value."""

from __future__ import annotations

import functools
from typing import Any, Callable, ContextManager

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.native import library
from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import hints as poplar


def tracing_for_ipu() -> bool:
  """Returns whether the operations being made will be compiled for an IPU."""
  return device.tracing_for_ipu()


def recomputation_checkpoint(tensors: Nest, name: str | None = None) -> Nest:
  """Returns the tensors, and has an IPU store them and not recompute them."""
  if device.tracing_for_ipu():
    return poplar.recomputation_checkpoint(tensors, name)
  return tf.nest.map_structure(tf.identity, tensors)


def assume_equal_across_replicas(tensors: Nest, inplace: bool = False) -> Nest:
  """Returns the tensors, and tells an IPU that its replicas agree on them."""
  if device.tracing_for_ipu():
    return poplar.assume_equal_across_replicas(tensors, inplace)
  return tf.nest.map_structure(tf.identity, tensors)


def outliner(**options: Any) -> Callable[..., Any] | None:
  """Returns a decorator that has an IPU share a function's code between calls.

  It is None unless this is being traced for an IPU. The options are those of
  `ipu.outlined_function`.
  """
  if device.tracing_for_ipu():
    return functools.partial(poplar.outlined, **options)
  return None


def plain_forms() -> ContextManager[None]:
  """Returns a context in which no operation is a native one.

  A graph that is traced in it holds all its arithmetic in plain view. Other
  threads are not affected.
  """
  return library.plain_forms()
