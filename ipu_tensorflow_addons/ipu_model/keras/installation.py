"""Provides `keras.ipu`, and gives Keras's models the methods of IPU Keras."""

from __future__ import annotations

from types import ModuleType

from ipu_tensorflow_addons.compat import patching
from ipu_tensorflow_addons.ipu_model.keras import (
  batch_norm,
  configs,
  construction,
  methods,
  namespace,
  stage_scopes,
  subclasses,
)


def patch_modules() -> list[ModuleType]:
  """Returns the modules that declare the patches which `keras.ipu` needs."""
  return [
    namespace,
    stage_scopes,
    construction,
    methods,
    configs,
    subclasses,
    batch_norm,
  ]


def install() -> None:
  """Patches Keras, for the rest of the process."""
  patching.apply(*patch_modules())
