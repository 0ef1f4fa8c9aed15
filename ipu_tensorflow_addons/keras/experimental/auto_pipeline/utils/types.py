"""The dictionaries that describe models and IPUs."""

from ipu_tensorflow_addons.planning.formats import (
  AutoPipelineConfiguration,
  ConnectionInfo,
  CycleInfo,
  IPUClusterInfo,
  LayerInfo,
  MemoryBaseInfo,
  MemoryLayerInfo,
  MemoryRangeInfo,
  ModelInfo,
  RangeInfo,
)

__all__ = [
  "AutoPipelineConfiguration",
  "ConnectionInfo",
  "CycleInfo",
  "IPUClusterInfo",
  "LayerInfo",
  "MemoryBaseInfo",
  "MemoryLayerInfo",
  "MemoryRangeInfo",
  "ModelInfo",
  "RangeInfo",
]
