"""Defines the dictionaries that describe models and IPUs.

JSON can hold each of them. Sizes are in bytes unless stated.
"""

from __future__ import annotations

from typing import TypedDict

VERSION = 1
ESTIMATED, MEASURED = "estimated", "measured"


class _Configuration(TypedDict):
  memoryProportion: float


class AutoPipelineConfiguration(_Configuration, total=False):
  """The planner's settings.

  `memoryProportion` is the share of an IPU's memory that a stage may use.
  """

  usePoplarEstimation: bool
  ipu: str


class ConnectionInfo(TypedDict):
  """An IPU's links from what precedes it, and to what follows. A GB is 2^30."""

  recvGBps: float
  recvIdleCycle: float
  sendGBps: float
  sendIdleCycle: float


class IPUClusterInfo(TypedDict):
  """IPUs in a line. `clock` is in Hz, and `memory` in MiB for each IPU."""

  clock: float
  memory: float
  connection: list[ConnectionInfo]


class _Cycles(TypedDict):
  forward: int
  backward: int


class CycleInfo(_Cycles, total=False):
  """The cycles of a layer or a stage. `total` includes transfers."""

  total: int


class MemoryBaseInfo(TypedDict):
  """The memory that layers and stages both have.

  A stage holds each name in `shared` once, and sums those in `exclusive`.
  """

  shared: dict[str, int]
  exclusive: dict[str, int]
  inputs: int
  outputs: int
  curActivation: int


class MemoryLayerInfo(MemoryBaseInfo):
  """A layer's memory. `curCarryOver` is what earlier layers keep for later."""

  maxTemporary: int
  curCarryOver: int


class MemoryRangeInfo(MemoryBaseInfo):
  """A stage's memory."""

  maxTemporary: int
  totalMemory: int


class LayerInfo(TypedDict):
  """The profile of one call of a layer."""

  cycle: CycleInfo
  memory: MemoryLayerInfo


class _Range(TypedDict):
  cycle: CycleInfo
  memory: MemoryRangeInfo


class RangeInfo(_Range, total=False):
  """The profile of a stage, which is a range of calls."""

  source: str


class _Layers(TypedDict):
  layerName: list[str]
  layerType: list[str]
  layerInfo: list[LayerInfo]


class ModelInfo(_Layers, total=False):
  """A profile, with one entry in each `layer` list for each call of a layer.

  Each list in `tiedLayers` has the indices of calls that must share a stage.
  So has each in `maskedLayers`: a call that gives a Keras mask, and the call
  that needs it. The last call stands for the loss.
  """

  version: int
  source: str
  ipu: str
  batchSize: int
  layerFlops: list[int]
  layerParameters: list[int]
  tiedLayers: list[list[int]]
  maskedLayers: list[list[int]]
  notes: list[str]
