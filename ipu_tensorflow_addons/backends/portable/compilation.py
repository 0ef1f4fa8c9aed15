"""Has XLA compile a kernel, inside a graph that is not itself compiled."""

from __future__ import annotations

import collections
import functools
import math
import os
import traceback
from typing import Any, Callable, Hashable, Sequence

import tensorflow as tf
from packaging import version
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.eager import forwardprop_util
from tensorflow.python.framework import op_callbacks

from ipu_tensorflow_addons.backends.portable import tensors

_MODES = ("auto", "always", "never")
_EXPORTERS = (
  "keras.src.export.",
  "tensorflow.lite.",
  "tensorflow.python.saved_model.save",
)
_HAS_QUICK_XLA = version.parse(tf.__version__).release >= (2, 16)
_GRAPHS_WITH_EXACT_SIZES = 3

# For each kernel, the graph in which it first had each of its sizes.
_first_graphs: dict[Hashable, dict[Any, int]] = collections.defaultdict(dict)


def _is_for_export() -> bool:
  """Whether the graph will leave this process, for one that may lack XLA."""
  # Exporters trace a model before they save it, and leave no other sign.
  return any(
    frame.f_globals.get("__name__", "").startswith(_EXPORTERS)
    for frame, _ in traceback.walk_stack(None)
  )


def _is_under_xla() -> bool:
  return tf.__internal__.get_enclosing_xla_context() is not None


def _is_possible(shape: Sequence[int | None]) -> bool:
  return (_HAS_QUICK_XLA and tf.inside_function()) and not (
    # There, a size may depend on the data, and a margin may not.
    (_is_under_xla() and None in list(shape))
    # `enable_check_numerics` adds operations that XLA lacks.
    or op_callbacks.should_invoke_op_callbacks()
    # Forward-mode differentiation is under way.
    or forwardprop_util.pack_tangents([])[0]
    or _is_for_export()
  )


def is_worthwhile(
  shape: Sequence[int | None], least_size: int, guess: int = 32
) -> bool:
  """Whether to compile a kernel, which pays from `least_size` elements on.

  `guess` stands for each size that the graph does not know.
  """
  mode = os.environ.get("IPU_ADDONS_XLA", "").strip().lower() or "auto"
  if mode not in _MODES:
    raise ValueError(f"IPU_ADDONS_XLA must be one of {_MODES}, not {mode!r}.")
  size = math.prod(guess if n is None else n for n in shape)
  least = {"auto": least_size, "always": 1, "never": math.inf}[mode]
  return size >= least and _is_possible(shape)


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


def _bucket(size: tensors.Size, bits: int) -> tf.Tensor:
  """Rounds up to so many significant bits. With two: 4, 6, 8, 12, 16, 24..."""
  # Never 0: a loop reads ahead, and older XLA cannot index an empty axis.
  sizes = sorted({n << k for k in range(32 - bits) for n in range(1, 2**bits)})
  # The kernels take an axis whose size is known to have no padding.
  size = tf.compat.v1.placeholder_with_default(size, [])
  return tf.reduce_min(
    tf.where(tf.constant(sizes) >= size, sizes, tf.int32.max)
  )


def _keeps_changing(kernel: Hashable, sizes: tuple[int | None, ...]) -> bool:
  """Whether these are new sizes, after several graphs that each had others."""
  graphs, graph = _first_graphs[kernel], id(tf.compat.v1.get_default_graph())
  if len(set(graphs.values()) - {graph}) < _GRAPHS_WITH_EXACT_SIZES:
    graphs.setdefault(sizes, graph)
  return sizes not in graphs


def buckets(
  kernel: Hashable, sizes: Sequence[tensors.Size], bits: Sequence[int]
) -> list[tensors.Size]:
  """Rounds up the sizes that vary, since XLA compiles for each shape.

  They vary if the graph does not know them, or if it is traced for each.

  Args:
    kernel: Is equal for calls that differ only in these sizes.
    sizes: Each an int or a tensor.
    bits: For each size, how many to keep. Fewer pad more and compile less.
  """
  all_vary = not _is_under_xla() and _keeps_changing(
    kernel, tuple(tensors.known(sizes))
  )
  return [
    _bucket(size, n) if tf.is_tensor(size) or (all_vary and size > 1) else size
    for size, n in zip(sizes, bits)
  ]


def padded(tensor: tf.Tensor, leading: Sequence[tensors.Size]) -> tf.Tensor:
  """Adds zeros until the first axes have these sizes, from `buckets`."""
  if None not in tensors.known(leading):
    return _with_sizes(tensor, leading)
  margins = [[0, 0] for _ in tensor.shape]
  for margin, size, own in zip(margins, leading, tensors.shape_of(tensor)):
    margin[1] = size - own
  return _with_sizes(tf.pad(tensor, margins), leading)


def trimmed(tensor: tf.Tensor, shape: Sequence[tensors.Size]) -> tf.Tensor:
  """Undoes `padded`."""
  if not tensor.shape.is_fully_defined():
    tensor = tf.slice(tensor, [0] * len(shape), shape)
  return _with_sizes(tensor, shape)


def _with_sizes(
  tensor: tf.Tensor, leading: Sequence[tensors.Size]
) -> tf.Tensor:
  tensor = tf.identity(tensor)  # TFLite lacks `ensure_shape`.
  tensor.set_shape([*tensors.known(leading), *tensor.shape[len(leading) :]])
  return tensor
