"""What the kernels must know of, and tell, automatic differentiation."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import forwardprop_util


def is_taped() -> bool:
  """Whether a `tf.GradientTape` is recording."""
  return not pywrap_tfe.TFE_Py_TapeSetIsEmpty()


def is_in_forward_mode() -> bool:
  """Whether a `tf.autodiff.ForwardAccumulator` is active."""
  return bool(forwardprop_util.pack_tangents([])[0])


def record(
  outputs: Sequence[tf.Tensor],
  inputs: Sequence[tf.Tensor],
  gradient: Callable[..., Any],
) -> None:
  """Tells tapes how `outputs` depend on `inputs`. It makes no operation."""
  pywrap_tfe.TFE_Py_TapeSetRecordOperationBackprop(
    "Recorded", outputs, inputs, gradient
  )


def as_one_operation(function: Callable[[], Any]) -> Any:
  """Returns `function()`, which forward mode differentiates as a whole."""
  pywrap_tfe.TFE_Py_TapeSetStopOnThread()
  try:
    concrete = tf.function(function, autograph=False).get_concrete_function()
  finally:
    pywrap_tfe.TFE_Py_TapeSetRestartOnThread()
  return concrete()
