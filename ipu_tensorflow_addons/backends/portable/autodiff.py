"""What the kernels ask of automatic differentiation, and what they tell it."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import tf_internals

_HIGHER_ORDER = 2  # Among TensorFlow's possible types of gradient.


def is_taped() -> bool:
  """Returns whether a `tf.GradientTape` is recording."""
  return not tf_internals.pywrap_tfe.TFE_Py_TapeSetIsEmpty()


def is_watched(tensors: Sequence[tf.Tensor]) -> bool:
  """Returns whether a tape watches any of these tensors."""
  tapes = tf_internals.pywrap_tfe
  return bool(tapes.TFE_Py_TapeSetShouldRecordBackprop(tensors))


def is_taped_twice(tensors: Sequence[tf.Tensor]) -> bool:
  """Returns whether two tapes watch these tensors, or a persistent one does."""
  kind = tf_internals.pywrap_tfe.TFE_Py_TapeSetPossibleGradientTypes(tensors)
  return bool(kind == _HIGHER_ORDER)


@contextlib.contextmanager
def untaped() -> Iterator[None]:
  """Hides operations from all tapes, and from forward mode."""
  was_stopped = tf_internals.pywrap_tfe.TFE_Py_TapeSetIsStopped()
  tf_internals.pywrap_tfe.TFE_Py_TapeSetStopOnThread()
  try:
    yield
  finally:
    if not was_stopped:
      tf_internals.pywrap_tfe.TFE_Py_TapeSetRestartOnThread()


def is_in_forward_mode() -> bool:
  """Returns whether a `tf.autodiff.ForwardAccumulator` is active."""
  entry_for_each_accumulator, _ = tf_internals.forwardprop_util.pack_tangents(
    []
  )
  return bool(entry_for_each_accumulator)


def tangents_of(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
  """Returns all the tangents that forward mode has for these tensors."""
  return list(tf_internals.forwardprop_util.pack_tangents(tensors).tangents)


def record(
  outputs: Sequence[tf.Tensor],
  inputs: Sequence[tf.Tensor],
  gradient: Callable[..., Sequence[tf.Tensor]],
) -> None:
  """Tells tapes how `outputs` depend on `inputs`. It makes no operation."""
  tf_internals.pywrap_tfe.TFE_Py_TapeSetRecordOperationBackprop(
    "Recorded", outputs, inputs, gradient
  )


def trace(function: Callable[..., Nest], *specs: tf.TensorSpec) -> Any:
  """Returns a concrete function, whose tracing no tape has seen."""
  with untaped():
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def as_one_operation(function: Callable[[], Nest]) -> Nest:
  """Returns `function()`, which forward mode differentiates as a whole."""
  return trace(function)()
