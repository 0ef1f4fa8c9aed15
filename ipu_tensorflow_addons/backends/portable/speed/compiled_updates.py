"""Collects the updates of an optimizer's step, and compiles them in batches."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import math
from typing import Callable, Iterator, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, Variable
from ipu_tensorflow_addons.backends.portable import update_rules, updates
from ipu_tensorflow_addons.backends.portable.speed import compilation
from ipu_tensorflow_addons.compat import tf_internals

_MIN_COMPILED_SIZE = 2**16
# Fewer would cost more calls at each step, and more would take long to compile.
_VARIABLES_PER_CALL = 8

_deferred: contextvars.ContextVar[list[updates.Update] | None] = (
  contextvars.ContextVar("deferred_updates", default=None)
)


@contextlib.contextmanager
def batched(weights: Sequence[Variable]) -> Iterator[None]:
  """Defers the updates of these weights to the end, if that is worthwhile."""
  size = sum(tf.TensorShape(weight.shape).num_elements() for weight in weights)
  # A strategy's variables cannot be the arguments of a compiled function.
  if tf.distribute.has_strategy() or not compilation.is_worthwhile(
    [size], _MIN_COMPILED_SIZE
  ):
    yield
    return
  deferred: list[updates.Update] = []
  token = _deferred.set(deferred)
  try:
    yield
  finally:
    _deferred.reset(token)
  _run_in_batches(deferred)


def run_or_defer(update: updates.Update) -> tf.Operation:
  """Makes an update now, or leaves it to the end of an enclosing `batched`."""
  deferred = _deferred.get()
  if deferred is None or not updates.share_a_device(update.variables):
    return updates.run(update)
  deferred.append(update)
  return tf.no_op()


def _run_in_batches(deferred: Sequence[updates.Update]) -> None:
  """Batches the updates that are alike, so that the calls share their code."""
  operands_by_kind = collections.defaultdict(list)
  for update in deferred:
    weight = update.variables[0]
    shape = tuple(weight.shape)
    gradient = tf.ensure_shape(update.gradient, shape)
    # A setting may be a variable, on another device.
    settings = tf.nest.map_structure(
      lambda x: tf.identity(x) if tf.is_tensor(x) else x, update.settings
    )
    operands_by_kind[update.rule, update.dtype, shape, weight.device].append(
      (
        settings,
        update.holds_squares,
        update.dither,
        gradient,
        update.variables,
      )
    )

  for (rule, dtype, shape, device), operands in operands_by_kind.items():
    run_batch = _batch_runner(rule, dtype)
    batch_size = _batch_size(math.prod(shape))
    for start in range(0, len(operands), batch_size):
      with tf.device(device):
        compilation.call(run_batch, *operands[start : start + batch_size])


def _batch_size(elements: int) -> int:
  """Returns how many variables of this size one compiled call updates."""
  # A call's scratch memory is one block, and malloc does not reuse a large one.
  # With oneDNN, TensorFlow has an allocator that does.
  is_onednn_enabled = tf_internals.is_onednn_enabled
  reuses_large_blocks = is_onednn_enabled is not None and is_onednn_enabled()
  elements_per_call = 2**24 if reuses_large_blocks else 2**21
  fitting = elements_per_call // max(1, elements)
  return max(1, min(fitting, _VARIABLES_PER_CALL))


@functools.lru_cache(maxsize=None)
def _batch_runner(
  rule: update_rules.Rule, dtype: tf.DType
) -> Callable[..., None]:
  """Returns the function to compile. It is cached, so that its code is too."""

  def run_batch(*batch: Nest) -> None:
    for operands in batch:
      updates.run(updates.Update(rule, dtype, *operands))

  return run_batch
