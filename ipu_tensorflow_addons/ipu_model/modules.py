"""Makes modules importable under names that only IPU TensorFlow has."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
import types
from typing import Any


def module(name: str, **members: Any) -> types.ModuleType:
  """Makes a package with these members, and provides it under `name`."""
  package = types.ModuleType(name)
  package.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
  package.__path__ = []
  vars(package).update(members)
  return provide(name, package)


def provide(name: str, value: types.ModuleType) -> types.ModuleType:
  """Makes `import name` give `value`, adding any missing parents."""
  parent_name, _, child = name.rpartition(".")
  if parent_name:
    try:
      parent = importlib.import_module(parent_name)
    except ModuleNotFoundError:
      parent = module(parent_name)
    setattr(parent, child, value)
  sys.modules[name] = value
  return value
