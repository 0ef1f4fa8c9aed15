"""Applies the patches that let a Keras 2.6 program run on a later Keras."""

from ipu_tensorflow_addons.compat import KERAS_3
from ipu_tensorflow_addons.ipu_model.keras2 import moved_names


def install() -> None:
  moved_names.install()
  if KERAS_3:
    from ipu_tensorflow_addons.ipu_model.keras2 import idioms

    idioms.install()
