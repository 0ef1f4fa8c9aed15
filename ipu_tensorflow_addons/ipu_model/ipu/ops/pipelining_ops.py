"""`ipu.pipelining_ops`: the options and checkpoints of pipelines."""

from __future__ import annotations

import enum
from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model import unmodelled

pipeline = unmodelled.stand_in(
  "pipelining_ops.pipeline", "pipelines outside Keras"
)


class PipelineSchedule(enum.IntEnum):
  """The order in which a pipeline's stages take their micro-batches."""

  Grouped = 0
  Interleaved = 1
  Sequential = 2


class RecomputationMode(enum.Enum):
  """When a stage computes again the activations that it did not store."""

  Auto = 0
  RecomputeThenBackpropagate = 1
  RecomputeAndBackpropagateInterleaved = 2


class PipelineStageOptions:
  """Poplar's options for one stage. They change no result."""

  def __init__(
    self,
    convolution_options: dict[str, Any] | None = None,
    matmul_options: dict[str, Any] | None = None,
    slice_options: dict[str, Any] | None = None,
  ) -> None:
    self.convolution_options = _as_dict(
      "convolution_options", convolution_options
    )
    self.matmul_options = _as_dict("matmul_options", matmul_options)
    self.slice_options = _as_dict("slice_options", slice_options)


def recomputation_checkpoint(tensors: Nest, name: str | None = None) -> Nest:
  """Returns `tensors` unchanged, since the model recomputes nothing."""
  return tf.nest.map_structure(tf.identity, tensors)


def _as_dict(name: str, options: dict[str, Any] | None) -> dict[str, Any]:
  if options and not isinstance(options, dict):
    raise TypeError(f"`{name}` must be a dictionary, but is {options!r}.")
  return options or {}
