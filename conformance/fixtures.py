"""What tests of IPU programs share. Importing it installs the IPU model."""

from __future__ import annotations

import importlib
import warnings
from typing import Any

from ipu_tensorflow_addons import ipu_model

ipu_model.install()
ipu: Any = importlib.import_module("tensorflow.python.ipu")


def strategy(ipus: int = 1) -> Any:
  """Configures this many IPUs, and returns a strategy for them."""
  config = ipu.config.IPUConfig()
  config.auto_select_ipus = ipus
  with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    config.configure_ipu_system()
  return ipu.ipu_strategy.IPUStrategy()
