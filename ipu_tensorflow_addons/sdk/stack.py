"""Tells which TensorFlow and Keras are installed, without importing them."""

from __future__ import annotations

import importlib.util
import platform
from pathlib import Path

TENSORFLOW_DISTRIBUTIONS = (
  "tensorflow",
  "tensorflow-cpu",
  "tensorflow-gpu",
  "tensorflow-aarch64",
  "tf-nightly",
)


def installed(*distributions: str) -> str | None:
  from importlib import metadata  # Too slow for every import of the package.

  for name in distributions:
    for distribution in metadata.distributions(name=name):
      return distribution.version
  return None


def tensorflow_version() -> str | None:
  return installed(*TENSORFLOW_DISTRIBUTIONS)


def has_sdk() -> bool:
  """Whether TensorFlow is the build that comes with a Poplar SDK."""
  spec = importlib.util.find_spec("tensorflow")
  if spec is None or spec.origin is None:
    return False
  return (Path(spec.origin).parent / "python/ipu").is_dir()


def describe() -> str:
  """Returns a line that names the stack, for logs and reports."""
  return (
    f"{'Poplar SDK' if has_sdk() else 'stock'} "
    f"TensorFlow {tensorflow_version() or '(not installed)'}, "
    f"Keras {installed('keras') or '(not installed)'}, "
    f"Python {platform.python_version()}"
  )
