"""Runs a test's computation on the device that its log names."""

from __future__ import annotations

import functools
from typing import Any, Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.testing import placement


def strategy() -> tf.distribute.Strategy:
  """Returns an IPU strategy if tests have an IPU device, else the default."""
  return _configure(placement.resets())


@functools.lru_cache(maxsize=1)
def _configure(resets: int) -> tf.distribute.Strategy:
  """Configures the device, once for each value of `resets`."""
  del resets
  if not placement.on_ipu():
    return tf.distribute.get_strategy()
  from tensorflow.python import ipu

  config = ipu.config.IPUConfig()
  config.auto_select_ipus = placement.claimed_ipus() or 1
  if placement.claimed_ipus():
    # Wait for IPUs that other tests hold.
    config.device_connection.type = ipu.config.DeviceConnectionType.ON_DEMAND
  config.configure_ipu_system()
  return ipu.ipu_strategy.IPUStrategy()


def run(function: Callable[..., Nest], *arrays: Nest, **constants: Any) -> Nest:
  """Returns `function(*arrays, **constants)`, as computed on the device.

  Args:
    function: What to compute. It is traced, as an IPU needs.
    *arrays: Arrays, or nests of them, which `function` gets as tensors.
    **constants: Arguments that it gets unchanged.

  Returns:
    The function's results, with a NumPy array in place of each tensor.
  """
  traced = tf.function(lambda *tensors: function(*tensors, **constants))
  tensors = tf.nest.map_structure(tf.convert_to_tensor, arrays)
  results = strategy().run(traced, tensors)
  return tf.nest.map_structure(lambda tensor: tensor.numpy(), results)
