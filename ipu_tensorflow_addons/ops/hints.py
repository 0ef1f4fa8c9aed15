"""Hints to an IPU's compiler. They change no value."""

from __future__ import annotations

import functools
from typing import Any, Callable, ContextManager

import tensorflow as tf

from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.poplar import hints as poplar
from ipu_tensorflow_addons.backends.portable import compilation


def tracing_for_ipu() -> bool:
  """Returns whether the operations being made will be compiled for an IPU."""
  return device.tracing_for_ipu()


def recomputation_checkpoint(tensors: Any, name: str | None = None) -> Any:
  if device.tracing_for_ipu():
    return poplar.recomputation_checkpoint(tensors, name)
  return tf.nest.map_structure(tf.identity, tensors)


def assume_equal_across_replicas(tensors: Any, inplace: bool = False) -> Any:
  if device.tracing_for_ipu():
    return poplar.assume_equal_across_replicas(tensors, inplace)
  return tf.nest.map_structure(tf.identity, tensors)


def outliner(**options: Any) -> Callable[..., Any] | None:
  """Returns a decorator that has an IPU share a function's code, if it can."""
  if device.tracing_for_ipu():
    return functools.partial(poplar.outlined, **options)
  return None


def without_compiling() -> ContextManager[None]:
  """Returns a context in which the portable kernels are not compiled by XLA.

  A graph that is traced in it holds every operation in plain view, whatever
  `IPU_ADDONS_XLA` says. Other threads are not affected.
  """
  return compilation.disabled()
