"""Installs the parts of the model, once in a process."""

from __future__ import annotations

import functools

from ipu_tensorflow_addons.ipu_model.ipu import _installation as ipu
from ipu_tensorflow_addons.ipu_model.keras import installation as ipu_keras
from ipu_tensorflow_addons.ipu_model.keras2 import installation as keras2
from ipu_tensorflow_addons.ipu_model.keras2 import tf_keras_route

# Each has `install` and `patch_modules`. Where two wrap one function, the later
# one's wrapper runs first.
PARTS = (tf_keras_route, ipu, ipu_keras, keras2)


@functools.lru_cache(maxsize=None)
def install() -> None:
  """Provides the SDK's modules and applies the patches, if it has not yet."""
  for part in PARTS:
    part.install()
