"""The operations in C++, for float32 on a CPU. The library is optional.

Each function here has a namesake in `portable`, which defines it, and which it
calls whenever the library cannot serve. The sources are in `cc`.

  library.py     Loads the library, and says whether it can serve.
  operations.py  Runs a kernel as an operation that has gradients.
  lowering.py    Replaces those operations in a graph that must not have them.
"""

# It must be in place before any graph has a native operation.
from ipu_tensorflow_addons.backends.native import lowering  # noqa: F401
