"""Tells when an operation should go to Poplar."""

from __future__ import annotations

import functools
import sys
import warnings
from typing import Collection, Mapping

import tensorflow as tf


def tracing_for_ipu() -> bool:
  """Whether the operations being made will be compiled for an IPU."""
  # A program cannot reach an IPU without having imported this.
  ipu = sys.modules.get("tensorflow.python.ipu")
  if ipu is None or tf.executing_eagerly():
    return False
  if hasattr(ipu, "_model_is_tracing"):  # The built-in model has no device.
    return ipu._model_is_tracing()
  # A tf.function does not record the device of its caller, so ask the strategy.
  if isinstance(tf.distribute.get_strategy(), ipu.ipu_strategy.IPUStrategyV1):
    return not tf.distribute.in_cross_replica_context()
  return tf.DeviceSpec.from_string(tf.no_op().device).device_type == "IPU"


def accepts(
  data: tf.Tensor,
  dtypes: Collection[tf.DType] = (tf.float16, tf.float32),
  lacks: Mapping[str, bool] | None = None,
) -> bool:
  """Whether this is for an IPU, and is in a form that Poplar has.

  Args:
    data: The operation's main input.
    dtypes: Those that Poplar's form takes.
    lacks: Features that Poplar's form lacks, and whether each is wanted.
  """
  if not (
    data.dtype in dtypes and data.shape.is_fully_defined() and tracing_for_ipu()
  ):
    return False
  missing = [feature for feature, wanted in (lacks or {}).items() if wanted]
  for feature in missing:
    _warn_once(feature)
  return not missing


@functools.lru_cache(maxsize=None)
def _warn_once(feature: str) -> None:
  warnings.warn(
    f"Poplar has no {feature}, so the IPU will run the portable kernel, which "
    "may take more time and memory.",
    stacklevel=2,
  )
