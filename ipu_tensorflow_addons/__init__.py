"""Keras layers and optimizers for IPUs, which also run on stock TensorFlow.

Importing this package does not import TensorFlow. `keras` and `v1` do.

A child process may import it before pytest starts, hence PYTEST_DONT_REWRITE.
"""

import importlib
import sys
from types import ModuleType

from ipu_tensorflow_addons import _version
from ipu_tensorflow_addons._version import __version__
from ipu_tensorflow_addons.sdk import stack as _stack

# These are imported when first used, since most of them import TensorFlow.
_PUBLIC_SUBPACKAGES = ("ipu_model", "keras", "testing", "v1")


def _check_tensorflow() -> None:
  """Refuses another TensorFlow than the one that this wheel is tied to."""
  tensorflow_version = _stack.tensorflow_version()
  if tensorflow_version is None:
    return
  try:
    _version.check_tensorflow(__version__, tensorflow_version)
  except ImportError as error:
    # The command imports us before it can turn an error into one line.
    if sys.argv[0].endswith("/ipu-addons"):
      sys.exit(f"ipu-addons: error: {error}")
    raise


def __getattr__(name: str) -> ModuleType:
  if name in _PUBLIC_SUBPACKAGES:
    return importlib.import_module(f"{__name__}.{name}")
  raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if _version.tied_tensorflow(__version__):
  _check_tensorflow()
