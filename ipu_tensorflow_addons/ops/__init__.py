"""One function for each operation: it checks arguments and picks a back end.

An operation goes to `backends.poplar` if it is being traced for an IPU and
Poplar has that form of it, and otherwise to `backends.portable`.
"""

# Importing this checks that the installed TensorFlow can be used.
from ipu_tensorflow_addons import compat as _compat  # noqa: F401
