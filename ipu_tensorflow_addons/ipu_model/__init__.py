"""A model of IPU TensorFlow and IPU Keras that needs only stock TensorFlow.

It reproduces what a program computes and what it is refused. It was built from
Graphcore's published sources, and has not been compared with hardware.

Only `install` and `custom_op` are public. Importing this package does not
import TensorFlow.

  runtime/     The engine: devices, replicas, accumulation and pipelines.
  ipu/         `tensorflow.python.ipu`. New IPU operations go in `ipu/ops/`.
  keras/       `keras.ipu`, and what IPU Keras adds to a model.
  keras2/      Lets programs for Keras 2.6 run on a later Keras.
  names.py     The table of the SDK's names, and what the model does with each.
  patches.py   The table of what all of these change in TensorFlow and Keras.
"""

from __future__ import annotations

from ipu_tensorflow_addons.sdk import stack
from ipu_tensorflow_addons.sdk.stand_ins import custom_op

__all__ = ["custom_op", "install"]


def install(ipus: int | None = None, *, simulated_pod: bool = False) -> bool:
  """Provides `tensorflow.python.ipu` and `keras.ipu` in this process.

  Call it before the program imports them. It cannot be undone.

  Args:
    ipus: A configuration that asks for more IPUs than this is refused.
    simulated_pod: Whether to attach to the simulated pod's IPUs as if they
      were hardware. The test runner asks for it.

  Returns:
    Whether the model is in use. With a Poplar SDK, it does nothing.
  """
  if stack.has_sdk():
    return False
  # `compat` comes first, since it explains a TensorFlow that cannot be used.
  from ipu_tensorflow_addons import compat  # noqa: F401
  from ipu_tensorflow_addons.ipu_model import installation
  from ipu_tensorflow_addons.ipu_model.runtime import system

  system.state.available_ipus = ipus
  system.state.on_pod |= simulated_pod
  installation.install()
  return True
