"""Gives back the names of TensorFlow and Keras 2.6 to what has only moved."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import sys
from typing import Any

import keras
import tensorflow as tf

from ipu_tensorflow_addons.compat import KERAS_3, keras_internals
from ipu_tensorflow_addons.ipu_model import patching

# From under tensorflow.python.training, to under tensorflow.python.
_TENSORFLOWS = {
  "training_ops": "ops.gen_training_ops",
  "tracking.base": "trackable.base",
  "tracking.data_structures": "trackable.data_structures",
  "tracking.tracking": "trackable.autotrackable",
  "tracking.util": "checkpoint.checkpoint",
}


def namespaces(name: str) -> list[Any]:
  """Returns `keras.NAME`, and `tf.keras.NAME`, which is another object."""
  roots = (keras, tf.keras, sys.modules["tensorflow.keras"])
  found = [getattr(root, name) if name else root for root in roots]
  with contextlib.suppress(ImportError):
    found += (
      [importlib.import_module(f"tensorflow.keras.{name}")] if name else []
    )
  return found


def _is_missing(module: str) -> bool:
  try:
    importlib.import_module(module)
  except ModuleNotFoundError:
    return True
  return False


def _restore_keras_2() -> None:
  for name in ("engine", "optimizer_v2"):
    if _is_missing(f"keras.{name}"):
      package = keras_internals.module(name)
      # One by one, or Python would run a second copy of each.
      for _, child, _ in pkgutil.iter_modules(package.__path__):
        if module := sys.modules.get(f"{package.__name__}.{child}"):
          patching.provide(f"keras.{name}.{child}", module)

  # Keras 2.11 gave these names to optimizers with other arguments and hooks.
  legacy = getattr(tf.keras.optimizers, "legacy", None)
  if not hasattr(tf.keras.optimizers.Optimizer, "_set_hyper"):
    classes = {k: v for k, v in vars(legacy).items() if isinstance(v, type)}
    for namespace in namespaces("optimizers"):
      vars(namespace).update(classes)


def install() -> None:
  for old, new in _TENSORFLOWS.items():
    if _is_missing(f"tensorflow.python.training.{old}"):
      moved = importlib.import_module(f"tensorflow.python.{new}")
      patching.provide(f"tensorflow.python.training.{old}", moved)
  if not KERAS_3:
    _restore_keras_2()
