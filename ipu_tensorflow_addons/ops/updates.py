"""Applies an optimizer's rule to variables and their slots."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import math
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port

from ipu_tensorflow_addons.backends.portable import compilation
from ipu_tensorflow_addons.ops import update_rules, update_slots

Rule = Callable[..., Sequence[tf.Tensor]]

_LEAST_COMPILED_SIZE = 2**16
# Fewer would cost more calls at each step, and more would take long to compile.
_VARIABLES_PER_CALL = 8
# A call's scratch memory is one block, and malloc does not reuse a large one.
# With oneDNN, TensorFlow has an allocator that does.
_ELEMENTS_PER_CALL = 2**24 if _pywrap_util_port.IsMklEnabled() else 2**21


class Storage(NamedTuple):
  """How an update's slots are kept. `update_slots` explains it."""

  are_squares: tuple[bool, ...]
  dither: tf.Tensor | None


class _Update(NamedTuple):
  rule: Rule
  dtype: tf.DType
  settings: Any
  storage: Storage
  gradient: tf.Tensor
  variables: Sequence[tf.Variable]

  def run(self, outline: Callable[..., Any] | None = None) -> tf.Operation:
    are_squares, dither = self.storage

    def compute(
      gradient: tf.Tensor, weight: tf.Tensor, *stored: tf.Tensor
    ) -> list[tf.Tensor]:
      before = [
        update_slots.read(slot, self.dtype, is_square)
        for slot, is_square in zip(stored, are_squares)
      ]
      change, *after = self.rule(
        self.settings,
        tf.cast(gradient, self.dtype),
        tf.cast(weight, self.dtype),
        *before,
      )
      return [
        tf.cast(change, weight.dtype),
        *(
          update_slots.write(new, old, slot.dtype, is_square, dither)
          for new, old, slot, is_square in zip(
            after, before, stored, are_squares
          )
        ),
      ]

    change, *values = (outline(compute) if outline else compute)(
      *map(tf.convert_to_tensor, (self.gradient, *self.variables))
    )
    weight, *slots = self.variables
    return tf.group(
      weight.assign_add(change, read_value=False),
      *(slot.assign(v, read_value=False) for slot, v in zip(slots, values)),
    )


_waiting: contextvars.ContextVar[list[_Update] | None] = contextvars.ContextVar(
  "waiting", default=None
)


@functools.lru_cache(maxsize=None)
def _runner(rule: Rule, dtype: tf.DType) -> Callable[..., None]:
  def update(*jobs: Any) -> None:
    for job in jobs:
      _Update(rule, dtype, *job).run()

  return update


def share_a_device(variables: Sequence[tf.Variable]) -> bool:
  """Whether one kernel can change them all."""
  return len({variable.device for variable in variables}) == 1


def _run_compiled(updates: Sequence[_Update]) -> None:
  # Calls for variables of one shape share their code.
  kinds = collections.defaultdict(list)
  for rule, dtype, settings, storage, gradient, variables in updates:
    shape = tuple(variables[0].shape)
    gradient = tf.ensure_shape(gradient, shape)
    # A setting may be a variable, on another device.
    settings = tf.nest.map_structure(
      lambda x: tf.identity(x) if tf.is_tensor(x) else x, settings
    )
    kind = (rule, dtype, shape, variables[0].device)
    kinds[kind].append((settings, storage, gradient, variables))
  for (rule, dtype, shape, device), jobs in kinds.items():
    fit = _ELEMENTS_PER_CALL // max(1, math.prod(shape))
    count = max(1, min(fit, _VARIABLES_PER_CALL))
    for start in range(0, len(jobs), count):
      with tf.device(device):
        compilation.call(_runner(rule, dtype), *jobs[start : start + count])


@contextlib.contextmanager
def compiled_together(weights: Sequence[tf.Variable]) -> Iterator[None]:
  """Holds back each `apply` until the end, if compiling them is worthwhile."""
  size = sum(tf.TensorShape(weight.shape).num_elements() for weight in weights)
  # A strategy's variables cannot be the arguments of a compiled function.
  if tf.distribute.has_strategy() or not compilation.is_worthwhile(
    [size], _LEAST_COMPILED_SIZE
  ):
    yield
    return
  updates: list[_Update] = []
  token = _waiting.set(updates)
  try:
    yield
  finally:
    _waiting.reset(token)
  _run_compiled(updates)


def apply(
  rule: Rule,
  dtype: tf.DType,
  settings: Any,
  storage: Storage,
  gradient: tf.Tensor,
  variables: Sequence[tf.Variable],
  outline: Callable[..., Any] | None = None,
) -> tf.Operation:
  """Runs `change, *slots = rule(settings, gradient, *variables)` and assigns.

  Args:
    rule: A pure function.
    dtype: That of the arithmetic, float32 or float64.
    settings: A nest of tensors and plain values.
    storage: How the slots are kept.
    gradient: That of the weight.
    variables: The weight, and then its slots.
    outline: A decorator from `hints.outliner`.
  """
  update = _Update(rule, dtype, settings, storage, gradient, variables)
  waiting = _waiting.get()
  if waiting is None or outline or not share_a_device(variables):
    return update.run(outline)
  waiting.append(update)
  return tf.no_op()


def fused_adam(
  moments: update_rules.MomentCoefficients,
  rate: tf.Tensor,
  gradient: tf.Tensor,
  weight: tf.Variable,
  m: tf.Variable,
  v: tf.Variable,
) -> tf.Operation:
  """Is `update_rules.adam` in TensorFlow's own kernel, which has one dtype."""
  # That adds epsilon before it debiases, so the debiasing is done for it.
  root, zero = tf.sqrt(moments.bias_2), tf.zeros([], rate.dtype)
  return tf.raw_ops.ResourceApplyAdam(
    var=weight.handle,
    m=m.handle,
    v=v.handle,
    beta1_power=zero,
    beta2_power=zero,
    lr=rate * root / moments.bias_1,
    beta1=moments.beta_1,
    beta2=moments.beta_2,
    epsilon=moments.epsilon * root,
    grad=tf.cast(gradient, rate.dtype),
  )
