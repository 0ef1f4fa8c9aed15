"""Tells which TensorFlow and Keras are installed, without importing them."""

from __future__ import annotations

import importlib.util
import os
import platform
from pathlib import Path

from ipu_tensorflow_addons.sdk import poplar

TENSORFLOW_DISTRIBUTIONS = (
  "tensorflow",
  "tensorflow-cpu",
  "tensorflow-gpu",
  "tensorflow-aarch64",
  "tf-nightly",
)
# TensorFlow's switch from Keras 3 to Keras 2, which it then takes from
# tf_keras.
LEGACY_KERAS = "TF_USE_LEGACY_KERAS"
KERAS_2_ADVICE = (
  f"For Keras 2 on this TensorFlow, install tf_keras and set {LEGACY_KERAS}=1."
)


def installed(*distributions: str) -> str | None:
  """Returns the version of the first of these that is installed, if any is."""
  from importlib import metadata  # Too slow for every import of the package.

  for name in distributions:
    for distribution in metadata.distributions(name=name):
      return distribution.version
  return None


def tensorflow_version() -> str | None:
  """Returns TensorFlow's version, or None if it is not installed."""
  return installed(*TENSORFLOW_DISTRIBUTIONS)


def has_sdk() -> bool:
  """Returns whether TensorFlow is the build that comes with a Poplar SDK."""
  spec = importlib.util.find_spec("tensorflow")
  if spec is None or spec.origin is None:
    return False
  site_packages = Path(spec.origin).parents[1]
  return (site_packages / poplar.TENSORFLOW_IPU_FOLDER).is_dir()


def asks_for_tf_keras() -> bool:
  return os.environ.get(LEGACY_KERAS) in ("true", "True", "1")


def describe() -> str:
  """Returns a line that names the stack, for logs and reports."""
  keras = f"Keras {installed('keras') or '(not installed)'}"
  if asks_for_tf_keras() and (version := installed("tf_keras")):
    keras = f"tf_keras {version}"
  return (
    f"{'Poplar SDK' if has_sdk() else 'stock'} "
    f"TensorFlow {tensorflow_version() or '(not installed)'}, "
    f"{keras}, Python {platform.python_version()}"
  )


def describe_ipu_model() -> str:
  """Names the IPU model that this stack has, for logs and reports."""
  return "Poplar's IPU Model" if has_sdk() else "the built-in IPU model"
