"""Imports TensorFlow and its Keras, or says in one message what is wrong.

TensorFlow loads Keras lazily, and an SDK's wheel does not even require it. So a
Keras that is missing, or is from another release, otherwise shows as an error
from deep inside one of them.
"""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
from types import ModuleType

from ipu_tensorflow_addons.sdk import stack

_FIRST_WITH_LEGACY_KERAS = (2, 14)
_FIRST_WITH_KERAS_3 = (2, 16)


def tensorflow_with_keras() -> ModuleType:
  """Returns TensorFlow, with `tf.keras` loaded.

  Raises:
    ImportError: With the cause and the fix, whatever went wrong.
  """
  if importlib.util.find_spec("tensorflow") is None:
    raise ImportError(
      "ipu_tensorflow_addons needs TensorFlow. Install the TensorFlow and "
      "Keras wheels of your Poplar SDK or, without one, run "
      "`pip install tensorflow`."
    )
  try:
    tf = importlib.import_module("tensorflow")
    tf.keras.layers  # noqa: B018
  except Exception as error:  # A mismatch can raise anything.
    version = _version_of("tensorflow") or stack.tensorflow_version()
    if version and (problem := _keras_problem(version)):
      raise ImportError(problem) from None
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    raise ImportError(
      f"TensorFlow or Keras does not import ({type(error).__name__}: {reason})"
      ". Run `ipu-addons doctor`, which finds the cause and its fix."
    ) from error
  if problem := _keras_problem(tf.__version__):
    raise ImportError(problem)
  return tf


def _release(version: str) -> tuple[int, ...]:
  """Returns a version's major and minor numbers."""
  return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _version_of(module: str) -> str | None:
  """Returns the version of a module, if it has been imported."""
  return getattr(sys.modules.get(module), "__version__", None)


def _is_missing(module: str) -> bool:
  """Returns whether a module is not installed, without importing it."""
  try:
    return not sys.modules.get(module) and not importlib.util.find_spec(module)
  except ImportError:
    return True


def _suits(keras: tuple[int, ...], tensorflow: tuple[int, ...]) -> bool:
  """Returns whether a release of Keras works with a release of TensorFlow."""
  if tensorflow >= _FIRST_WITH_KERAS_3:
    return keras >= (3,)
  return keras == tensorflow


def _keras_problem(tensorflow: str) -> str:
  """Returns why Keras does not suit this TensorFlow, or "" if it does."""
  release = _release(tensorflow)
  same_release = "=={}.{}.*".format(*release)
  if stack.asks_for_tf_keras() and release >= _FIRST_WITH_LEGACY_KERAS:
    if not _is_missing("tf_keras"):
      return ""
    return (
      "TF_USE_LEGACY_KERAS is set, but tf_keras is not installed. Unset it, or "
      f"run `pip install 'tf_keras{same_release}'`."
    )

  if _is_missing("keras"):
    found = "Keras is not installed"
  else:
    keras = _version_of("keras") or stack.installed("keras")
    if not keras or _suits(_release(keras), release):
      return ""
    found = f"Keras {keras} is installed"
  needs_keras_3 = release >= _FIRST_WITH_KERAS_3
  needed = "keras>=3" if needs_keras_3 else f"keras{same_release}"
  fix = (
    "Install the Keras wheel from the Poplar SDK that TensorFlow came with."
    if stack.has_sdk()
    else f"Run `pip install '{needed}'`."
  )
  return f"TensorFlow {tensorflow} needs {needed}, but {found}. {fix}"
