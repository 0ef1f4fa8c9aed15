"""Makes the module `keras.ipu`."""

from __future__ import annotations

import sys
from types import ModuleType

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import patching
from ipu_tensorflow_addons.ipu_model import modules, unmodelled
from ipu_tensorflow_addons.ipu_model.keras import (
  assignments,
  optimizers,
  settings,
  stage_scopes,
)


@patching.changes(adding=("keras.ipu", "keras.ipu.optimizers"))
def provide_keras_ipu() -> None:
  """Programs import their pipeline stages and optimizers from `keras.ipu`."""
  als_optimizer = unmodelled.stand_in("ALSOptimizer", "automatic loss scaling")
  ipu = modules.module(
    "keras.ipu",
    ALSOptimizer=als_optimizer,
    PipelineStage=stage_scopes.PipelineStage,
    ReplicatedMetricReductionMethod=settings.ReplicatedMetricReductionMethod,
    **{cls.__name__: cls for cls in assignments.CLASSES},
  )
  ipu_optimizers = modules.module(
    "keras.ipu.optimizers",
    ALSOptimizer=als_optimizer,
    GradientAccumulationOptimizer=optimizers.GradientAccumulationOptimizer,
  )
  for package in _keras_packages():
    vars(package)["ipu"] = ipu
  sys.modules["tensorflow.keras.ipu"] = ipu
  sys.modules["tensorflow.keras.ipu.optimizers"] = ipu_optimizers


def _keras_packages() -> list[ModuleType]:
  """Returns each object that a program can get by importing Keras."""
  # `tf.keras` and `import tensorflow.keras` are separate objects.
  import tensorflow.compat.v1 as tf1
  import tensorflow.compat.v2 as tf2
  import tensorflow.keras

  return [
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
  ]
