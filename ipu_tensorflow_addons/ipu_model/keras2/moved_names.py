"""Gives back the names of TensorFlow and Keras 2.6 to what has only moved."""

from __future__ import annotations

import importlib
import pkgutil
import sys

import tensorflow as tf

from ipu_tensorflow_addons.compat import (
  KERAS_3,
  keras_internals,
  patching,
  tf_internals,
)
from ipu_tensorflow_addons.ipu_model import modules
from ipu_tensorflow_addons.ipu_model.keras2 import namespaces

# By each module's name in TensorFlow 2.6, a function that finds it today.
_TRAINING_MODULES = {
  "tensorflow.python.training.training_ops": lambda: (
    tf_internals.gen_training_ops
  ),
  "tensorflow.python.training.tracking.base": lambda: (
    tf_internals.trackable_base
  ),
  "tensorflow.python.training.tracking.data_structures": lambda: (
    tf_internals.data_structures
  ),
  "tensorflow.python.training.tracking.tracking": lambda: (
    tf_internals.autotrackable
  ),
  "tensorflow.python.training.tracking.util": lambda: tf_internals.checkpoint,
}


def _is_missing(module: str) -> bool:
  try:
    importlib.import_module(module)
  except ModuleNotFoundError:
    return True
  return False


@patching.changes(
  adding=(
    "tensorflow.python.training.training_ops",
    "tensorflow.python.training.tracking",
  )
)
def provide_training_modules() -> None:
  """Programs import these modules from where TensorFlow 2.6 had them."""
  for old_name, find in _TRAINING_MODULES.items():
    if _is_missing(old_name):
      modules.provide(old_name, find())


@patching.changes(
  adding=("keras.engine", "keras.optimizer_v2"), when=not KERAS_3
)
def provide_private_packages() -> None:
  """Programs import these packages, which later releases of Keras 2 moved."""
  for name in ("engine", "optimizer_v2"):
    if not _is_missing(f"keras.{name}"):
      continue
    package = keras_internals.module(name)
    # Providing only the package would have Python run its modules again.
    for _, child, _ in pkgutil.iter_modules(package.__path__):
      if module := sys.modules.get(f"{package.__name__}.{child}"):
        modules.provide(f"keras.{name}.{child}", module)


@patching.changes(adding=("tensorflow.python.keras.datasets",))
def provide_private_utilities() -> None:
  """Programs import datasets and utilities from TensorFlow's copy of Keras."""
  private = "tensorflow.python.keras"
  if _is_missing(f"{private}.datasets"):
    modules.provide(f"{private}.datasets", tf.keras.datasets)
    for name in (
      "cifar10",
      "cifar100",
      "fashion_mnist",
      "imdb",
      "mnist",
      "reuters",
    ):
      modules.provide(
        f"{private}.datasets.{name}", getattr(tf.keras.datasets, name)
      )
  utils = vars(importlib.import_module(f"{private}.utils"))
  for name in ("Progbar", "Sequence", "get_file", "to_categorical"):
    utils.setdefault(name, getattr(tf.keras.utils, name))


@patching.changes("keras.optimizers", when=not KERAS_3)
def use_legacy_optimizers() -> None:
  """Keras 2.11 gave the optimizers' names to classes with another interface."""
  if hasattr(tf.keras.optimizers.Optimizer, "_set_hyper"):
    return
  members = vars(tf.keras.optimizers.legacy).items()
  classes = {name: cls for name, cls in members if isinstance(cls, type)}
  namespaces.update("optimizers", **classes)
