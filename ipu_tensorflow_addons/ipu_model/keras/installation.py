"""Provides `keras.ipu`, and gives Keras's models the methods of IPU Keras."""

from __future__ import annotations

import sys

import keras
import tensorflow as tf

from ipu_tensorflow_addons.ipu_model import patching
from ipu_tensorflow_addons.ipu_model.keras import extensions


def install() -> None:
  """Provides `keras.ipu` and patches Keras, for the rest of the process."""
  members = extensions.members()
  ipu = patching.module("keras.ipu", **members)
  wrappers = patching.module(
    "keras.ipu.optimizers",
    ALSOptimizer=members["ALSOptimizer"],
    GradientAccumulationOptimizer=extensions.GradientAccumulationOptimizer,
  )
  # `tf.keras` and `import tensorflow.keras` are separate objects.
  import tensorflow.compat.v1 as tf1
  import tensorflow.compat.v2 as tf2
  import tensorflow.keras

  for package in (
    keras,
    tf.keras,
    tf.compat.v1.keras,
    tf.compat.v2.keras,
    tf1.keras,
    tf2.keras,
    tensorflow.keras,
    sys.modules["tensorflow.keras"],
    # What `from tensorflow import keras` has given, on Keras 2 and on Keras 3.
    sys.modules.get("keras.api._v2.keras", keras),
    sys.modules.get("keras._tf_keras.keras", keras),
  ):
    vars(package)["ipu"] = ipu
  sys.modules["tensorflow.keras.ipu"] = ipu
  sys.modules["tensorflow.keras.ipu.optimizers"] = wrappers
  extensions.install()
