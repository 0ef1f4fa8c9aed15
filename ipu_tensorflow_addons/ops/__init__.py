"""One function for each operation: it checks arguments and picks a back end."""

# For its check of TensorFlow.
from ipu_tensorflow_addons import compat as _compat  # noqa: F401
