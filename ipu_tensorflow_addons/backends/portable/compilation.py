"""Has XLA compile a kernel, inside a graph that is not itself compiled."""

from __future__ import annotations

import functools
import math
import os
import traceback
from typing import Any, Callable, Iterable, Sequence

import tensorflow as tf
from packaging import version
from tensorflow.compiler.tf2xla.python import xla

from ipu_tensorflow_addons.backends.portable import tensors

_MODES = ("auto", "always", "never")
_EXPORTERS = (
  "keras.src.export.",
  "tensorflow.lite.",
  "tensorflow.python.saved_model.save",
)
_HAS_QUICK_XLA = version.parse(tf.__version__).release >= (2, 16)


def _is_for_export() -> bool:
  """Whether the graph will leave this process, for one that may lack XLA."""
  # Exporters trace a model before they save it, and leave no other sign.
  return any(
    frame.f_globals.get("__name__", "").startswith(_EXPORTERS)
    for frame, _ in traceback.walk_stack(None)
  )


def is_worthwhile(
  shape: Iterable[int | None], least_size: int, guess: int = 32
) -> bool:
  """Whether to compile a kernel, which pays from `least_size` elements on.

  `guess` stands for each size that the graph does not know.
  """
  mode = os.environ.get("IPU_ADDONS_XLA", "").strip().lower() or "auto"
  if mode not in _MODES:
    raise ValueError(f"IPU_ADDONS_XLA must be one of {_MODES}, not {mode!r}.")
  size = math.prod(guess if n is None else n for n in shape)
  least = {"auto": least_size, "always": 1, "never": math.inf}[mode]
  is_possible = _HAS_QUICK_XLA and tf.inside_function()
  return is_possible and size >= least and not _is_for_export()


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


def bucket(size: tf.Tensor) -> tf.Tensor:
  """Rounds up to three significant bits: ..., 8, 10, 12, 14, 16, 20, ..."""
  sizes = [
    0,
    1,
    2,
    3,
    *(n << shift for shift in range(29) for n in (4, 5, 6, 7)),
  ]
  return tf.reduce_min(
    tf.where(tf.constant(sizes) >= size, sizes, tf.int32.max)
  )


def padded(tensor: tf.Tensor, shape: Sequence[Any]) -> tf.Tensor:
  """Adds zeros up to a bucket, since XLA compiles for each shape.

  `shape` is the tensor's own, with a tensor for each size that may vary.
  """
  known = tensors.known(shape)
  if None in known:
    margins = [bucket(n) - n if tf.is_tensor(n) else 0 for n in shape]
    tensor = tf.pad(tensor, [[0, margin] for margin in margins])
  return tf.ensure_shape(tensor, known)


def trimmed(tensor: tf.Tensor, shape: Sequence[Any]) -> tf.Tensor:
  """Undoes `padded`."""
  known = tensors.known(shape)
  if None not in known and tensor.shape == known:
    return tensor
  return tf.ensure_shape(tf.slice(tensor, [0] * len(shape), shape), known)
