"""The package's Keras classes. Importing it lets saved models name them."""

# First, for its check of TensorFlow.
from ipu_tensorflow_addons import compat as _compat
from ipu_tensorflow_addons.compat import op_layer as _op_layer  # noqa: F401
from ipu_tensorflow_addons.compat import patching as _patching
from ipu_tensorflow_addons.compat import traces as _traces
from ipu_tensorflow_addons.compat.keras2 import calls as _calls
from ipu_tensorflow_addons.compat.keras2 import copies as _copies
from ipu_tensorflow_addons.compat.keras2 import dropped_masks as _masks
from ipu_tensorflow_addons.compat.keras2 import marks as _marks
from ipu_tensorflow_addons.compat.keras2 import revisions as _revisions
from ipu_tensorflow_addons.compat.keras2 import weight_lists as _lists
from ipu_tensorflow_addons.compat.saving import graphcore_configs as _configs
from ipu_tensorflow_addons.keras import layers, optimizers

_configs.load_graphcores_classes.apply()
if _compat.KERAS_3:
  _patching.apply(_calls, _copies, _lists, _marks, _masks, _revisions, _traces)

__all__ = ["layers", "optimizers"]
