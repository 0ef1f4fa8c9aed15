"""Has XLA compile a kernel, inside a graph that is not itself compiled."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import traceback
import weakref
from typing import Any, Callable, Iterator, Sequence

import tensorflow as tf
from packaging import version
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.framework import op_callbacks

from ipu_tensorflow_addons.backends.portable import autodiff

_MODES = ("auto", "always", "never")
_EXPORTERS = (
  "keras.src.export.",
  "tensorflow.lite.",
  "tensorflow.python.saved_model.save",
  "tf2onnx.",
)
_TF_FUNCTION = (
  "tensorflow.python.eager.polymorphic_function.polymorphic_function"
)
_HAS_QUICK_XLA = version.parse(tf.__version__).release >= (2, 16)

# For each tf.function, the shapes that kernels had in its first trace.
_first_shapes: weakref.WeakKeyDictionary[Any, set[tuple[int, ...]]] = (
  weakref.WeakKeyDictionary()
)


_is_disabled = contextvars.ContextVar("is_compiling_disabled", default=False)


@contextlib.contextmanager
def disabled() -> Iterator[None]:
  """Keeps the kernels that are traced in this context from being compiled."""
  token = _is_disabled.set(True)
  try:
    yield
  finally:
    _is_disabled.reset(token)


def is_for_export() -> bool:
  """Whether the graph will leave this process, for one that may lack XLA."""
  # Exporters trace a model before they save it, and leave no other sign.
  return any(
    frame.f_globals.get("__name__", "").startswith(_EXPORTERS)
    for frame, _ in traceback.walk_stack(None)
  )


def _functions_being_traced() -> Iterator[Any]:
  """Yields the enclosing tf.functions, to which a graph keeps no reference."""
  for frame, _ in traceback.walk_stack(None):
    if frame.f_globals.get("__name__") == _TF_FUNCTION:
      owner = frame.f_locals.get("self")
      if isinstance(owner, tf.types.experimental.GenericFunction):
        yield owner


def _keeps_changing(shape: tuple[int, ...]) -> bool:
  """Whether a tf.function is being traced again, and with a new shape.

  Such a function is likely to meet many more, and compiling for each would take
  several times as long as tracing does.
  """
  functions = set(_functions_being_traced())
  for function in functions:
    shapes = _first_shapes.setdefault(function, set())
    if function.experimental_get_tracing_count() == 0:
      shapes.add(shape)
  return any(shape not in _first_shapes[function] for function in functions)


def _is_under_xla() -> bool:
  return tf.__internal__.get_enclosing_xla_context() is not None


def _is_possible() -> bool:
  return (_HAS_QUICK_XLA and tf.inside_function()) and not (
    # `enable_check_numerics` adds operations that XLA lacks.
    op_callbacks.should_invoke_op_callbacks()
    or autodiff.is_in_forward_mode()
    or is_for_export()
  )


def is_worthwhile(shape: Sequence[int | None], least_size: int) -> bool:
  """Whether to compile a kernel, which pays from `least_size` elements on.

  XLA compiles anew for each shape. So the shape must be known, and must not
  keep changing.
  """
  if _is_disabled.get():
    return False
  mode = os.environ.get("IPU_ADDONS_XLA", "").strip().lower() or "auto"
  if mode not in _MODES:
    raise ValueError(f"IPU_ADDONS_XLA must be one of {_MODES}, not {mode!r}.")
  known = tf.TensorShape(shape)
  if mode == "never" or not known.is_fully_defined() or not _is_possible():
    return False
  sizes = tuple(known.as_list())
  if mode == "always":
    return math.prod(sizes) > 0
  return math.prod(sizes) >= least_size and (
    _is_under_xla() or not _keeps_changing(sizes)
  )


@functools.lru_cache(maxsize=None)
def _compiled(function: Callable[..., Any]) -> Any:
  return tf.function(function, jit_compile=True, autograph=False)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
  """Runs `function` compiled. Equal functions share their code."""
  # A direct call would warn of retracing in a model of many shapes.
  concrete = _compiled(function).get_concrete_function(*arguments)
  concrete.graph.variables = []  # It may outlive those that it first got.
  return concrete(*arguments)


def apart(nest: Any) -> Any:
  """Keeps XLA from fusing what makes these tensors with what uses them.

  On a CPU, it cannot vectorize arithmetic that it has fused with padding or
  with indexing.
  """
  flat = xla.optimization_barrier(*tf.nest.flatten(nest))
  for new, old in zip(flat, tf.nest.flatten(nest)):
    new.set_shape(old.shape)
  return tf.nest.pack_sequence_as(nest, flat)


def shortcut(
  condition: tf.Tensor, special: tf.Tensor, general: tf.Tensor
) -> tf.Tensor:
  """Returns `general`, which `special` equals where `condition` holds.

  The choice only steers XLA. Elsewhere it would cost a pass over the tensors.
  """
  return tf.where(condition, special, general) if _is_under_xla() else general
