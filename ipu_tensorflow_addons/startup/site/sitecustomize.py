"""Installs our hooks in a Python that is starting, which imports this file.

That Python need not have the package, so it is imported from where this is.
"""

import os
import sys
from importlib import machinery, util

_PACKAGE = "ipu_tensorflow_addons"
_OLDEST_PYTHON = (3, 8)
_HERE = os.path.dirname(os.path.abspath(__file__))


def _execute(spec: "machinery.ModuleSpec | None") -> None:
  """Imports the module that `spec` describes, if any."""
  if spec and spec.loader:
    sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def _install_hooks() -> None:
  package = os.path.dirname(os.path.dirname(_HERE))
  _execute(machinery.PathFinder.find_spec(_PACKAGE, [os.path.dirname(package)]))
  from ipu_tensorflow_addons.startup import hooks

  hooks.install()


def _run_the_file_that_this_hides() -> None:
  """Runs the next `sitecustomize` on the path, such as Debian's."""
  folders = [os.path.abspath(folder) for folder in sys.path]
  later = folders[folders.index(_HERE) + 1 :]
  _execute(machinery.PathFinder.find_spec(__name__, later))


if __name__ == "sitecustomize":
  if sys.version_info >= _OLDEST_PYTHON and _PACKAGE not in sys.modules:
    _install_hooks()
  _run_the_file_that_this_hides()
