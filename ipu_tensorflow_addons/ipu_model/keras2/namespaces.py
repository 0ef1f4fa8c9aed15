"""Reaches every copy of a Keras namespace, for the patches that change one.

`keras.layers`, `tf.keras.layers` and `import tensorflow.keras.layers` can be
several objects, and a program may use any of them.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any

import keras
import tensorflow as tf


def copies(name: str) -> list[Any]:
  """Returns each copy of a namespace: `keras.NAME`, or `keras` for ""."""
  roots = [keras, tf.keras, sys.modules["tensorflow.keras"]]
  # An early `from tensorflow import keras` has given this one.
  roots.append(sys.modules.get("keras._tf_keras.keras", keras))
  if not name:
    return roots
  found = [getattr(root, name) for root in roots]
  with contextlib.suppress(ImportError):
    found.append(importlib.import_module(f"tensorflow.keras.{name}"))
  return found


def update(name: str, **members: Any) -> None:
  """Sets these members in each copy of a namespace."""
  for namespace in copies(name):
    vars(namespace).update(members)
