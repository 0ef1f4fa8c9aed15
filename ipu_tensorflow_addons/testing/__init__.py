"""Tools for testing this package, and code that uses it."""

from __future__ import annotations

import importlib
from typing import Any

__all__ = ["check_gradients", "check_serialization"]

_MODULES = {
  "check_gradients": "checks.gradients",
  "check_serialization": "checks.serialization",
}


def __getattr__(name: str) -> Any:
  # The checks import TensorFlow, and the test runner must not.
  if name in _MODULES:
    module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
    return getattr(module, name)
  raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
  return [*globals(), *_MODULES]
