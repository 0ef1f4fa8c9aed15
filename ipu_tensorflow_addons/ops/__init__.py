"""One function for each operation: it checks arguments and picks a back end.

An operation goes to `backends.poplar` if it is being traced for an IPU and
Poplar has that form of it. Otherwise it goes to `backends.native` if that has
it, and that leaves to `backends.portable` whatever it cannot do.
"""

from ipu_tensorflow_addons.ops import _autograph  # noqa: F401
