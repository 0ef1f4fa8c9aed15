"""Makes the module `keras.ipu`, and those inside it."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import patching
from ipu_tensorflow_addons.ipu_model import modules, unmodelled
from ipu_tensorflow_addons.ipu_model.keras import (
  assignments,
  extensions,
  optimizer_v2_wrapper,
  optimizers,
  settings,
  stage_scopes,
)

# What each module of `keras.ipu.extensions` has.
_EXTENSIONS: dict[str, tuple[type, ...]] = {
  "extensions_base": (settings.ReplicatedMetricReductionMethod,),
  "functional_extensions": (extensions.FunctionalExtension,),
  "model_extensions": (extensions.ModelExtension,),
  "pipeline_stage_assignment": (
    stage_scopes.PipelineStage,
    *assignments.CLASSES,
  ),
  "sequential_extensions": (extensions.SequentialExtension,),
}


@patching.changes(
  adding=("keras.ipu", "keras.ipu.extensions", "keras.ipu.optimizers")
)
def provide_keras_ipu() -> None:
  """Programs import their pipeline stages and optimizers from `keras.ipu`."""
  exported = [cls for classes in _EXTENSIONS.values() for cls in classes]
  ipu = modules.module("keras.ipu", __ipu__built__="1", **_by_name(*exported))
  modules.module("keras.ipu.extensions", **_by_name(*exported))
  for name, classes in _EXTENSIONS.items():
    if name == "extensions_base":
      classes = (*classes, extensions.KerasExtensionBase)
    modules.module(f"keras.ipu.extensions.{name}", **_by_name(*classes))

  accumulating = _by_name(optimizers.GradientAccumulationOptimizer)
  modules.module("keras.ipu.optimizers", **accumulating)
  modules.module(
    "keras.ipu.optimizers.gradient_accumulation_optimizer", **accumulating
  )
  modules.provide(
    "keras.ipu.optimizers.optimizer_v2_wrapper", optimizer_v2_wrapper
  )
  unmodelled.provide_refused("keras.ipu")

  for package in _keras_packages():
    vars(package)["ipu"] = ipu
  for name, module in list(sys.modules.items()):
    if f"{name}.".startswith("keras.ipu."):
      sys.modules[f"tensorflow.{name}"] = module


def _by_name(*classes: type) -> dict[str, Any]:
  return {cls.__name__: cls for cls in classes}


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
