"""The one table of what the model changes in TensorFlow and Keras.

Each part of the model declares its patches with `compat.patching`, beside the
code that needs them, and lists those modules in its `patch_modules`.
"""

from __future__ import annotations

from types import ModuleType

from ipu_tensorflow_addons.compat import patching
from ipu_tensorflow_addons.ipu_model import installation


def patch_modules() -> list[ModuleType]:
  """Returns the modules that declare the model's patches, in their order."""
  return [
    module for part in installation.PARTS for module in part.patch_modules()
  ]


def table() -> list[patching.Patch]:
  """Returns every patch that this stack needs, without applying any."""
  return [
    patch
    for module in patch_modules()
    for patch in patching.TABLE
    if patch.function.__module__ == module.__name__
  ]
