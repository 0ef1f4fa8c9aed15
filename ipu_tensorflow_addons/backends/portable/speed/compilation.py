"""Has XLA compile a kernel, inside a graph that is not itself compiled."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
from typing import Callable, Iterator

import tensorflow as tf
from packaging import version

from ipu_tensorflow_addons._typing import Nest, ShapeLike
from ipu_tensorflow_addons.backends.portable import autodiff
from ipu_tensorflow_addons.backends.portable.speed import (
  exporting,
  retracing,
  xla_hints,
)
from ipu_tensorflow_addons.compat import tf_internals

_MODES = ("auto", "always", "never")
HAS_QUICK_XLA = version.parse(tf.__version__).release >= (2, 16)

_is_disabled = contextvars.ContextVar("is_compiling_disabled", default=False)


@contextlib.contextmanager
def disabled() -> Iterator[None]:
  """Keeps the kernels that are traced in this context from being compiled."""
  token = _is_disabled.set(True)
  try:
    yield
  finally:
    _is_disabled.reset(token)


def is_worthwhile(shape: ShapeLike, min_size: int) -> bool:
  """Returns whether to compile a kernel for inputs of this shape.

  XLA compiles anew for each shape. So the shape must be known, and must not
  keep changing.

  Args:
    shape: That of the kernel's main input.
    min_size: The number of elements from which compiling repays its cost.
  """
  mode = _requested_mode()
  shape = tf.TensorShape(shape)
  if mode == "never" or not shape.is_fully_defined() or not _is_possible():
    return False
  sizes = tuple(shape.as_list())
  if mode == "always":
    return math.prod(sizes) > 0
  if math.prod(sizes) < min_size:
    return False
  return xla_hints.is_under_xla() or not retracing.is_new_shape(sizes)


def _requested_mode() -> str:
  if _is_disabled.get():
    return "never"
  mode = os.environ.get("IPU_ADDONS_XLA", "").strip().lower() or "auto"
  if mode not in _MODES:
    raise ValueError(f"IPU_ADDONS_XLA must be one of {_MODES}, not {mode!r}.")
  return mode


def _is_possible() -> bool:
  """Returns whether the graph being built can hold a compiled call."""
  return (
    HAS_QUICK_XLA
    and tf.inside_function()
    and not _may_be_checking_numerics()
    and not autodiff.is_in_forward_mode()
    and not exporting.is_exporting()
  )


def _may_be_checking_numerics() -> bool:
  """`enable_check_numerics` adds operations that XLA lacks."""
  has_op_callbacks = tf_internals.should_invoke_op_callbacks
  return has_op_callbacks is None or has_op_callbacks()


def call(function: Callable[..., Nest], *arguments: Nest) -> Nest:
  """Runs `function` compiled. Equal functions share their compiled code."""
  # A direct call would warn of retracing in a model of many shapes.
  concrete = _compiled(function).get_concrete_function(*arguments)
  # The graph is shared, and may outlive the variables that it first got.
  concrete.graph.variables = []
  return concrete(*arguments)


@functools.lru_cache(maxsize=None)
def _compiled(
  function: Callable[..., Nest],
) -> tf.types.experimental.GenericFunction:
  return tf.function(function, jit_compile=True, autograph=False)
