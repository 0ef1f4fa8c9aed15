"""Chooses the device that computes fixtures, and runs functions on it."""

from __future__ import annotations

import contextlib
import functools
from typing import Callable, NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons._support import limits
from ipu_tensorflow_addons._support.command import UserError
from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.sdk import flags, hardware, stack

MAX_BYTES = 4 * 2**30  # For one calculation.


class Device(NamedTuple):
  """A device's description for reports, and the strategy that runs on it."""

  description: str
  strategy: tf.distribute.Strategy


@functools.lru_cache(maxsize=None)
def choose() -> Device:
  """Returns the IPU model if it is asked for, else an IPU, else the host."""
  if flags.use_ipu_model():
    ipu_model.install()
    description = f"{stack.describe_ipu_model()}, on the host"
    return Device(description, _one_ipu_strategy(on_demand=False))
  if stack.has_sdk() and (ipus := hardware.count_ipus()):
    if hardware.simulated_ipus():
      raise UserError(
        "A simulated pod needs stock TensorFlow, and this is an SDK's. Unset "
        f"{hardware.SIMULATED_IPUS}."
      )
    description = f"IPU hardware (1 of {ipus} IPUs)"
    return Device(description, _one_ipu_strategy(on_demand=True))
  return Device("host", tf.distribute.get_strategy())


def _one_ipu_strategy(on_demand: bool) -> tf.distribute.Strategy:
  """Configures one IPU. With `on_demand`, it waits for one that is free."""
  from tensorflow.python import ipu

  config = ipu.config.IPUConfig()
  config.auto_select_ipus = 1
  if on_demand:
    config.device_connection.type = ipu.config.DeviceConnectionType.ON_DEMAND
  config.configure_ipu_system()
  return ipu.ipu_strategy.IPUStrategy()


def run(function: Callable[..., Nest], *arrays: Nest) -> Nest:
  """Returns `function(*arrays)` from the device, as NumPy arrays.

  Its memory is limited, since small inputs can ask for more than there is.
  """
  strategy = choose().strategy
  # This starts TensorFlow's threads, so that the limit leaves out their stacks.
  tf.zeros(1) + 1
  # Poplar's compiler needs many gigabytes, whatever the inputs are.
  with (
    contextlib.nullcontext() if stack.has_sdk() else limits.memory(MAX_BYTES)
  ):
    tensors = tf.nest.map_structure(tf.convert_to_tensor, arrays)
    results = strategy.run(tf.function(function), tensors)
    return tf.nest.map_structure(lambda tensor: tensor.numpy(), results)
