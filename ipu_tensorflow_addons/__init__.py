"""Keras layers and optimizers for IPUs, which also run on stock TensorFlow.

Importing this package does not import TensorFlow. `keras` and `v1` do.
"""

import importlib
import sys
from types import ModuleType

from ipu_tensorflow_addons import _version
from ipu_tensorflow_addons._version import __version__
from ipu_tensorflow_addons.sdk import stack as _stack

if "+" in __version__ and _stack.tensorflow_version():
  try:
    _version.check_tensorflow(__version__, str(_stack.tensorflow_version()))
  except ImportError as error:
    if sys.argv[0].endswith("/ipu-addons"):  # Before its own code can run.
      sys.exit(f"ipu-addons: error: {error}")
    raise


def __getattr__(name: str) -> ModuleType:
  if name in ("ipu_model", "keras", "testing", "v1"):
    return importlib.import_module(f"{__name__}.{name}")
  raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
