"""Makes the module `keras.ipu`, and those inside it."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.compat import patching
from ipu_tensorflow_addons.ipu_model import modules
from ipu_tensorflow_addons.ipu_model.keras import (
  als_optimizer,
  als_specialisations,
  assignments,
  capture_layers,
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
# And each of `keras.ipu.optimizers`.
_OPTIMIZERS: dict[str, tuple[type, ...]] = {
  "adam": (als_specialisations.ALSOptimizerAdam,),
  "als_optimizer": (
    als_optimizer.ALSOptimizer,
    als_optimizer.ALSGradientAccumulationOptimizer,
  ),
  "gradient_accumulation_optimizer": (
    optimizers.GradientAccumulationOptimizer,
  ),
  "gradient_descent": (als_specialisations.ALSOptimizerSGD,),
  "rmsprop": (als_specialisations.ALSOptimizerRMSProp,),
}


@patching.changes(
  adding=(
    "keras.ipu",
    "keras.ipu.extensions",
    "keras.ipu.layers",
    "keras.ipu.optimizers",
  )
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

  every = [cls for classes in _OPTIMIZERS.values() for cls in classes]
  modules.module("keras.ipu.optimizers", **_by_name(*every))
  vars(ipu).update(_by_name(*every))
  for name, classes in _OPTIMIZERS.items():
    if name == "als_optimizer":
      classes = (*classes, als_optimizer.ALSDefaults)
    modules.module(f"keras.ipu.optimizers.{name}", **_by_name(*classes))
  modules.provide(
    "keras.ipu.optimizers.optimizer_v2_wrapper", optimizer_v2_wrapper
  )

  layers = _by_name(
    capture_layers.CaptureActivationGradients,
    capture_layers.CaptureUpstreamGradients,
  )
  modules.module("keras.ipu.layers", **layers)
  modules.provide("keras.ipu.layers.capture_upstream_gradients", capture_layers)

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
  import keras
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
    sys.modules.get("tf_keras.api._v2.keras", keras),
    sys.modules.get("keras._tf_keras.keras", keras),
  ]
