"""`ipu.utils`: seeds, facts about the devices, and names from `ipu.config`."""

from __future__ import annotations

import enum

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.ipu.config import (
  DeviceConnectionType,
  ExecutionProfileType,
  IPUConfig,
  MergeRemoteBuffersBehaviour,
  SchedulingAlgorithm,
  SelectionOrder,
  configure_ipu_system,
  get_ipu_config,
)
from ipu_tensorflow_addons.ipu_model.runtime import synthetic, system

__all__ = [
  "DeviceConnectionType",
  "ExecutionProfileType",
  "IPUConfig",
  "MergeRemoteBuffersBehaviour",
  "SchedulingAlgorithm",
  "SelectionOrder",
  "SyntheticDataCategory",
  "configure_ipu_system",
  "get_ipu_config",
  "get_num_of_ipus_in_device",
  "move_variable_initialization_to_cpu",
  "reset_ipu_seed",
  "running_on_ipu_model",
  "use_synthetic_data_for",
]


class SyntheticDataCategory(enum.IntEnum):
  """The kinds of data that TF_POPLAR_FLAGS can make synthetic."""

  Seed = 0
  Infeed = 1
  Outfeed = 2
  HostEmbedding = 3
  Parameters = 4


def reset_ipu_seed(
  seed: int,
  device: str = "/device:IPU:0",
  cpu_device: str = "cpu",
  experimental_identical_replicas: bool = False,
) -> None:
  """Seeds the random numbers of programs, and those of the host as well."""
  tf.random.set_seed(seed)
  system.state.reseed(int(seed), experimental_identical_replicas)


def move_variable_initialization_to_cpu(graph: tf.Graph | None = None) -> None:
  """Does nothing, as everything is on the CPU already."""


def running_on_ipu_model() -> bool:
  """Returns True, unless the simulated pod is standing in for hardware."""
  return not system.state.on_pod


def get_num_of_ipus_in_device(ipu_device: str, device: str = "cpu") -> int:
  """Returns how many IPUs a device is configured with, in all instances."""
  return system.ipus_in(ipu_device) * system.instance()[1]


def use_synthetic_data_for(
  synthetic_data_category: SyntheticDataCategory,
) -> bool:
  """Returns whether TF_POPLAR_FLAGS asks for synthetic data of this kind."""
  name = SyntheticDataCategory(synthetic_data_category).name
  return synthetic.is_used_for(name.lower())
