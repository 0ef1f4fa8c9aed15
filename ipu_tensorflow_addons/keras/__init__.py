"""The package's Keras classes. Importing it lets saved models name them."""

# First, for its check of TensorFlow.
from ipu_tensorflow_addons import compat as _compat  # noqa: F401
from ipu_tensorflow_addons.compat import keras2_masks as _keras2_masks  # noqa: F401
from ipu_tensorflow_addons.compat import op_layer as _op_layer  # noqa: F401
from ipu_tensorflow_addons.compat.saving import graphcore_configs as _configs
from ipu_tensorflow_addons.keras import layers, optimizers

_configs.load_graphcores_classes.apply()

__all__ = ["layers", "optimizers"]
