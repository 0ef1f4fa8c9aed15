"""`ipu.utils`."""

from __future__ import annotations

import warnings
from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.ipu_model.runtime import system


def reset_ipu_seed(
  seed: int,
  device: str = "/device:IPU:0",
  cpu_device: str = "cpu",
  experimental_identical_replicas: bool = False,
) -> None:
  if experimental_identical_replicas:
    warnings.warn(
      "The IPU model does not model experimental_identical_replicas: each "
      "replica draws its own random numbers.",
      stacklevel=2,
    )
  tf.random.set_seed(seed)
  # A traced function keeps the seeds that it was traced with.
  system.state.generation += 1


def move_variable_initialization_to_cpu(graph: Any = None) -> None:
  """Does nothing, as everything is on the CPU already."""


def running_on_ipu_model() -> bool:
  return not system.state.on_pod


def get_num_of_ipus_in_device(ipu_device: str, device: str = "cpu") -> int:
  return system.ipus_in(ipu_device)
