"""Puts off work that needs TensorFlow until a program is about to import it.

Importing TensorFlow takes seconds, and many processes never use it. So the IPU
model is not set up when Python or pytest starts, but by a callback from here.

The callbacks run just before the import, and import TensorFlow themselves.
After it would be too late: TensorFlow is often imported by Keras or by one of
our modules, which the model would then find only half executed.
"""

from __future__ import annotations

import copy
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Sequence

# Packages that import TensorFlow, and that the model imports in its turn.
_TENSORFLOW_PACKAGES = (
  "tensorflow",
  "keras",
  "tf_keras",
  "ipu_tensorflow_addons.backends",
  "ipu_tensorflow_addons.compat",
  "ipu_tensorflow_addons.keras",
  "ipu_tensorflow_addons.ops",
)
# The model's entry point imports no TensorFlow, but the modules below it do.
_MODEL_PREFIX = "ipu_tensorflow_addons.ipu_model."
# With no SDK, these do not exist until the model has provided them.
_SDK_PACKAGES = ("libpvti", "popdist", "pva")

_callbacks: list[Callable[[], object]] = []


def before_tensorflow(
  callback: Callable[[], object], first: bool = False
) -> None:
  """Calls `callback` when TensorFlow is about to be imported, or now if it is.

  Callbacks run once, in the order in which they were registered, except that
  one with `first` goes ahead of the others.
  """
  if "tensorflow" in sys.modules:
    callback()
    return
  _callbacks.insert(0 if first else len(_callbacks), callback)
  if _FINDER not in sys.meta_path:
    sys.meta_path.insert(0, _FINDER)


def is_trigger(name: str) -> bool:
  """Returns whether importing the module with this name runs the callbacks."""
  packages = _TENSORFLOW_PACKAGES + _SDK_PACKAGES
  return name in packages or name.startswith(_MODEL_PREFIX)


class _Loader:
  """Runs the callbacks, and then hands over the module as usually imported."""

  def __init__(self, loader: Any) -> None:
    self._loader = loader
    self._real_spec: ModuleSpec | None = None

  def __getattr__(self, name: str) -> Any:
    return getattr(self._loader, name)

  def create_module(self, spec: ModuleSpec) -> ModuleType:
    if _FINDER in sys.meta_path:
      sys.meta_path.remove(_FINDER)
    while _callbacks:
      _callbacks.pop(0)()
    module = importlib.import_module(spec.name)
    self._real_spec = module.__spec__
    return module

  def exec_module(self, module: ModuleType) -> None:
    # The module has been executed, but Python has since given it our spec.
    module.__spec__ = self._real_spec


class _Finder:
  """Finds modules as the other finders do, but gives the triggers a `_Loader`.

  The callbacks wait for the loader because `importlib.util.find_spec` comes
  here too, and must import nothing.
  """

  def find_spec(
    self,
    name: str,
    path: Sequence[str] | None = None,
    target: ModuleType | None = None,
  ) -> ModuleSpec | None:
    if not is_trigger(name):
      return None
    for finder in sys.meta_path:
      # An old finder, such as that of `six`, has no such method.
      if finder is self or not hasattr(finder, "find_spec"):
        continue
      if spec := finder.find_spec(name, path, target):
        spec = copy.copy(spec)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec
    if name in _SDK_PACKAGES:
      return ModuleSpec(name, _Loader(None))  # type: ignore[arg-type]
    return None


_FINDER = _Finder()
