"""The package's Keras classes."""

# First, for its check of TensorFlow.
from ipu_tensorflow_addons import compat as _compat  # noqa: F401
from ipu_tensorflow_addons.keras import layers, optimizers

__all__ = ["layers", "optimizers"]
