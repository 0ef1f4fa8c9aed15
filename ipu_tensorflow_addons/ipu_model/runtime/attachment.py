"""Attaches the model to the simulated pod, as IPU TensorFlow does to IPUs."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.pod import faults, locks
from ipu_tensorflow_addons.sdk import flags, hardware

# An `IPUConfig`. Its class is in `ipu`, which the runtime does not import.
_Config = Any


class Attachment:
  """The devices that a configuration asks for, held until `detach`.

  Attributes:
    sizes: The number of IPUs in each of TensorFlow's devices.
  """

  def __init__(self, config: _Config) -> None:
    self._flags = flags.from_environment()
    self._held = locks.Locks("attached")
    self._faults: set[str] = set()
    # For each device that is not attached yet, the pod's that would do.
    self._candidates = _candidates(config)
    self._pending = list(self._candidates)
    connection = config.device_connection.type.name
    self._on_demand = self._flags["use_on_demand"] or connection == "ON_DEMAND"
    self.sizes = [len(candidates[0].ipus) for candidates in self._pending]
    if connection == "ALWAYS" and not self._on_demand:
      try:
        self.attach()
      except BaseException:
        self.detach()  # From those of the devices that it has.
        raise

  def attach(self) -> None:
    """Attaches to whatever is not attached yet.

    Raises:
      tf.errors.InternalError: Others hold the IPUs for too long, or one has
        been given the fault of refusing.
    """
    timeout = int(self._flags["on_demand_device_timeout"]) / 1000
    patience = timeout if self._on_demand else 0
    poll = int(self._flags["on_demand_device_poll_time"]) / 1000
    while self._pending:
      device = locks.attach(self._pending[0], self._held, patience, poll)
      if device is None:
        raise tf.errors.InternalError(None, None, self._busy_message())
      self._faults |= faults.draw(device.ipus)
      if faults.REFUSE in self._faults:
        self._faults.clear()
        self.detach()
        self._pending = list(self._candidates)
        message = f"Could not attach to simulated IPUs {list(device.ipus)}."
        raise tf.errors.InternalError(None, None, message)
      print(f"Attached to simulated IPUs {list(device.ipus)}.", flush=True)
      del self._pending[0]
    while faults.HANG in self._faults:
      time.sleep(1)

  def deliver(self, results: Nest) -> Nest:
    """Returns a program's results, which are wrong if an IPU has that fault."""
    if faults.WRONG not in self._faults:
      return results
    return tf.nest.map_structure(_spoil, results)

  def detach(self) -> None:
    """Frees the IPUs for other processes."""
    self._held.close()

  def _busy_message(self) -> str:
    device = f"an available device of {len(self._pending[0][0].ipus)} IPUs"
    if self._on_demand:
      return (
        f"Timed out trying to find {device} in the simulated pod. Raise "
        "--on_demand_device_timeout in TF_POPLAR_FLAGS to wait for longer."
      )
    return (
      f"Could not find {device} in the simulated pod. Set "
      "device_connection.type to ON_DEMAND to wait for one."
    )


def _spoil(value: Any) -> Any:
  """Returns a tensor of numbers with each of them changed."""
  if isinstance(value, np.ndarray):
    value = tf.constant(value)
  if tf.is_tensor(value) and (
    value.dtype.is_floating or value.dtype.is_integer
  ):
    return value + tf.abs(value) + 1 if value.dtype.is_floating else value + 1
  return value


def _candidates(config: _Config) -> list[list[hardware.Device]]:
  """Returns the pod's devices that would do, for each of TensorFlow's."""
  devices = hardware.devices()
  count = hardware.simulated_ipus()
  if config.select_ipus:
    if not set(config.select_ipus).issubset(range(len(devices))):
      raise tf.errors.InvalidArgumentError(
        None,
        None,
        f"select_ipus is {config.select_ipus}, but the simulated pod's devices "
        f"have the ids 0 to {len(devices) - 1}.",
      )
    return [[devices[device_id]] for device_id in config.select_ipus]
  sizes = config.auto_select_ipus or [1]
  candidates = [[d for d in devices if len(d.ipus) == size] for size in sizes]
  if not all(candidates) or sum(sizes) > count:
    raise tf.errors.FailedPreconditionError(
      None,
      None,
      f"Unsupported number of IPUs requested: auto_select_ipus is {sizes}. A "
      f"device has a power of two, and the simulated pod has {count} in all.",
    )
  return candidates
