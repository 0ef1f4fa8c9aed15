"""What the tests of the built-in IPU model share.

A test file says that it needs the model by importing this module at its top
level, which installs it. With a Poplar SDK, the whole file is skipped.
"""

from __future__ import annotations

import importlib
import warnings
from typing import Any

import pytest

from ipu_tensorflow_addons import ipu_model
from ipu_tensorflow_addons.testing import marks

if not ipu_model.install():
  pytest.skip(marks.NO_BUILT_IN_MODEL, allow_module_level=True)
ipu: Any = importlib.import_module("tensorflow.python.ipu")


def strategy(ipus: int = 1) -> Any:
  """Configures this many IPUs, and returns a strategy for them."""
  config = ipu.config.IPUConfig()
  config.auto_select_ipus = ipus
  with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    config.configure_ipu_system()
  return ipu.ipu_strategy.IPUStrategy()
