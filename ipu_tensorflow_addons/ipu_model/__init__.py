"""A model of IPU TensorFlow and IPU Keras that needs only stock TensorFlow.

It reproduces what a program computes and what it is refused. It was built from
Graphcore's published sources, and has not been compared with hardware.
"""

from __future__ import annotations

from ipu_tensorflow_addons.sdk import stack

__all__ = ["install"]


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
  # First, for its check of TensorFlow.
  from ipu_tensorflow_addons import compat  # noqa: F401
  from ipu_tensorflow_addons.ipu_model import installation
  from ipu_tensorflow_addons.ipu_model.runtime import system

  system.state.available_ipus = ipus
  system.state.on_pod |= simulated_pod
  installation.install()
  return True
