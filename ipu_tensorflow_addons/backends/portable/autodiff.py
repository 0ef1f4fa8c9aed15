"""What the kernels ask of automatic differentiation, and what they tell it."""

from __future__ import annotations

from typing import Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.compat import tf_internals


def is_taped() -> bool:
  """Returns whether a `tf.GradientTape` is recording."""
  return not tf_internals.pywrap_tfe.TFE_Py_TapeSetIsEmpty()


def is_in_forward_mode() -> bool:
  """Returns whether a `tf.autodiff.ForwardAccumulator` is active."""
  entry_for_each_accumulator, _ = tf_internals.forwardprop_util.pack_tangents(
    []
  )
  return bool(entry_for_each_accumulator)


def record(
  outputs: Sequence[tf.Tensor],
  inputs: Sequence[tf.Tensor],
  gradient: Callable[..., Sequence[tf.Tensor]],
) -> None:
  """Tells tapes how `outputs` depend on `inputs`. It makes no operation."""
  tf_internals.pywrap_tfe.TFE_Py_TapeSetRecordOperationBackprop(
    "Recorded", outputs, inputs, gradient
  )


def as_one_operation(function: Callable[[], Nest]) -> Nest:
  """Returns `function()`, which forward mode differentiates as a whole."""
  tf_internals.pywrap_tfe.TFE_Py_TapeSetStopOnThread()
  try:
    concrete = tf.function(function, autograph=False).get_concrete_function()
  finally:
    tf_internals.pywrap_tfe.TFE_Py_TapeSetRestartOnThread()
  return concrete()
