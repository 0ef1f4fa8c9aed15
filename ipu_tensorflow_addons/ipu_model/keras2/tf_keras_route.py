"""With `TF_USE_LEGACY_KERAS=1`, has the name `keras` mean `tf_keras` too.

TensorFlow's switch changes only `tf.keras`. But a program for Keras 2.6 imports
both that and `keras`, with its private modules, and takes them for one library.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from importlib import machinery
from types import ModuleType
from typing import Any

import tensorflow as tf

from ipu_tensorflow_addons.compat import keras_internals, patching

IS_TAKEN = tf.keras.Model.__module__.startswith("tf_keras.")


class _Aliases:
  """Finds and loads each module of `keras` as the one that `tf_keras` has."""

  def find_spec(self, name: str, *_: Any) -> machinery.ModuleSpec | None:
    root, _dot, rest = name.partition(".")
    if root != "keras":
      return None
    for find, argument in (
      (importlib.import_module, f"tf_{name}"),
      (keras_internals.module, rest),
    ):
      with contextlib.suppress(ModuleNotFoundError):
        spec = machinery.ModuleSpec(name, self)  # type: ignore[arg-type]
        spec.loader_state = find(argument)
        return spec
    return None

  def create_module(self, spec: machinery.ModuleSpec) -> None:
    pass

  def exec_module(self, module: Any) -> None:
    sys.modules[module.__name__] = module.__spec__.loader_state


@patching.changes("keras", when=IS_TAKEN)
def import_tf_keras_as_keras() -> None:
  """With `TF_USE_LEGACY_KERAS=1`, `import keras` would still give Keras 3."""
  for name in list(sys.modules):
    if name.partition(".")[0] == "keras":
      del sys.modules[name]
  sys.meta_path.insert(0, _Aliases())
  importlib.import_module("keras")


def patch_modules() -> list[ModuleType]:
  return [sys.modules[__name__]]


def install() -> None:
  patching.apply(*patch_modules())
