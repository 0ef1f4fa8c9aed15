"""The package's classes for TensorFlow 1 programs."""

# First, for its check of TensorFlow.
from ipu_tensorflow_addons import compat as _compat  # noqa: F401
from ipu_tensorflow_addons.v1 import layers, optimizers

__all__ = ["layers", "optimizers"]
