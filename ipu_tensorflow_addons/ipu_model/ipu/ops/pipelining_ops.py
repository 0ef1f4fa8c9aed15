"""`ipu.pipelining_ops`: the options of pipelines."""

from __future__ import annotations

import enum
from typing import Any

from ipu_tensorflow_addons.ipu_model import unmodelled

pipeline = unmodelled.stand_in(
  "pipelining_ops.pipeline", "pipelines outside Keras"
)


class PipelineSchedule(enum.IntEnum):
  Grouped, Interleaved, Sequential = range(3)


class RecomputationMode(enum.Enum):
  Auto, RecomputeThenBackpropagate, RecomputeAndBackpropagateInterleaved = (
    range(3)
  )


class PipelineStageOptions:
  """Poplar's options for one stage. They change no result."""

  def __init__(
    self,
    convolution_options: dict[str, Any] | None = None,
    matmul_options: dict[str, Any] | None = None,
    slice_options: dict[str, Any] | None = None,
  ) -> None:
    for name, value in (
      ("convolution_options", convolution_options),
      ("matmul_options", matmul_options),
      ("slice_options", slice_options),
    ):
      if not isinstance(value or {}, dict):
        raise TypeError(f"`{name}` must be a dictionary, but is {value!r}.")
      setattr(self, name, value or {})
