"""The dictionaries that describe models and IPUs. JSON can hold each of them.

Sizes are in bytes unless stated.
"""

from __future__ import annotations

from typing import TypedDict

VERSION = 1
ESTIMATED, MEASURED = "estimated", "measured"


class _Configuration(TypedDict):
  memoryProportion: float


class AutoPipelineConfiguration(_Configuration, total=False):
  """`memoryProportion` is the share of an IPU's memory that a stage may use."""

  usePoplarEstimation: bool
  ipu: str


class ConnectionInfo(TypedDict):
  """An IPU's links from what precedes it, and to what follows. A GB is 2^30."""

  recvGBps: float
  recvIdleCycle: float
  sendGBps: float
  sendIdleCycle: float


class IPUClusterInfo(TypedDict):
  """`clock` is in Hz, and `memory` in MiB for each IPU."""

  clock: float
  memory: float
  connection: list[ConnectionInfo]


class _Cycles(TypedDict):
  forward: int
  backward: int


class CycleInfo(_Cycles, total=False):
  """`total` includes transfers."""

  total: int


class MemoryBaseInfo(TypedDict):
  """A stage holds each name in `shared` once, and sums those in `exclusive`."""

  shared: dict[str, int]
  exclusive: dict[str, int]
  inputs: int
  outputs: int
  curActivation: int


class MemoryLayerInfo(MemoryBaseInfo):
  """`curCarryOver` is what earlier layers keep for later ones."""

  maxTemporary: int
  curCarryOver: int


class MemoryRangeInfo(MemoryBaseInfo):
  maxTemporary: int
  totalMemory: int


class LayerInfo(TypedDict):
  cycle: CycleInfo
  memory: MemoryLayerInfo


class _Range(TypedDict):
  cycle: CycleInfo
  memory: MemoryRangeInfo


class RangeInfo(_Range, total=False):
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
