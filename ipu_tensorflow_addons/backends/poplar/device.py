"""Tells when an operation should go to Poplar."""

from __future__ import annotations

import sys

import tensorflow as tf

_DTYPES = (tf.float16, tf.float32)


def tracing_for_ipu() -> bool:
  """Whether the operations being made will be compiled for an IPU."""
  # A program cannot reach an IPU without having imported this.
  ipu = sys.modules.get("tensorflow.python.ipu")
  if ipu is None or tf.executing_eagerly():
    return False
  # A tf.function does not record the device of its caller, so ask the strategy.
  if isinstance(tf.distribute.get_strategy(), ipu.ipu_strategy.IPUStrategyV1):
    return not tf.distribute.in_cross_replica_context()
  return tf.DeviceSpec.from_string(tf.no_op().device).device_type == "IPU"


def accepts(data: tf.Tensor) -> bool:
  """Whether this is for an IPU, with a dtype and shape that Poplar takes."""
  return (
    data.dtype in _DTYPES
    and data.shape.is_fully_defined()
    and tracing_for_ipu()
  )
