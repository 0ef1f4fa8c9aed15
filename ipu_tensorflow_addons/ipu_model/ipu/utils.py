"""`ipu.utils`: seeds, facts about the devices, and names from `ipu.config`."""

from __future__ import annotations

import warnings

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
from ipu_tensorflow_addons.ipu_model.runtime import system

__all__ = [
  "DeviceConnectionType",
  "ExecutionProfileType",
  "IPUConfig",
  "MergeRemoteBuffersBehaviour",
  "SchedulingAlgorithm",
  "SelectionOrder",
  "configure_ipu_system",
  "get_ipu_config",
  "get_num_of_ipus_in_device",
  "move_variable_initialization_to_cpu",
  "reset_ipu_seed",
  "running_on_ipu_model",
]


def reset_ipu_seed(
  seed: int,
  device: str = "/device:IPU:0",
  cpu_device: str = "cpu",
  experimental_identical_replicas: bool = False,
) -> None:
  """Seeds TensorFlow's random numbers, which stand in for the IPU's."""
  if experimental_identical_replicas:
    warnings.warn(
      "The IPU model does not model experimental_identical_replicas: each "
      "replica draws its own random numbers.",
      stacklevel=2,
    )
  tf.random.set_seed(seed)
  # A traced function keeps the seeds that it was traced with.
  system.state.generation += 1


def move_variable_initialization_to_cpu(graph: tf.Graph | None = None) -> None:
  """Does nothing, as everything is on the CPU already."""


def running_on_ipu_model() -> bool:
  """Returns True, unless the simulated pod is standing in for hardware."""
  return not system.state.on_pod


def get_num_of_ipus_in_device(ipu_device: str, device: str = "cpu") -> int:
  """Returns how many IPUs the configuration gives a TensorFlow device."""
  return system.ipus_in(ipu_device)
