"""Adds modules and methods to libraries that are already imported."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import inspect
import sys
import types
from typing import Any, Callable

_LIBRARIES = ("tensorflow.", "keras.", "ipu_tensorflow_addons.")


def module(name: str, **members: Any) -> types.ModuleType:
  """Makes a package with these members, and provides it under `name`."""
  package = types.ModuleType(name)
  package.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
  package.__path__ = []
  vars(package).update(members)
  return provide(name, package)


def provide(name: str, value: types.ModuleType) -> types.ModuleType:
  """Makes `import name` give `value`, adding any missing parents."""
  parent_name, _, child = name.rpartition(".")
  if parent_name:
    try:
      parent = importlib.import_module(parent_name)
    except ModuleNotFoundError:
      parent = module(parent_name)
    setattr(parent, child, value)
  sys.modules[name] = value
  return value


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
  """Decorates `f(original, *args, **kwargs)`, to replace a function."""

  def replace(replacement: Callable[..., Any]) -> None:
    is_classmethod = isinstance(
      inspect.getattr_static(owner, name), classmethod
    )
    original = getattr(owner, name)
    original = original.__func__ if is_classmethod else original

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
      return replacement(original, *args, **kwargs)

    # AutoGraph skips what has the first, and Keras reads the second.
    vars(patched).update(
      autograph_info__=None, __signature__=inspect.signature(original)
    )
    setattr(owner, name, classmethod(patched) if is_classmethod else patched)

  return replace


def on_subclass(base: Any, hook: Callable[[Any], None]) -> None:
  """Calls `hook` with each subclass of `base` that is defined from now on."""
  earlier = vars(base).get("__init_subclass__")

  def init_subclass(cls: Any, **kwargs: Any) -> None:
    if earlier:
      earlier.__func__(cls, **kwargs)
    else:
      super(base, cls).__init_subclass__(**kwargs)
    hook(cls)

  base.__init_subclass__ = classmethod(init_subclass)


def called_by_library(depth: int) -> bool:
  """Whether the code `depth` frames above the caller is not the program's."""
  try:
    name = sys._getframe(depth + 1).f_globals.get("__name__", "")
  except ValueError:  # The call came from the top level of a script.
    return False
  return name.startswith(_LIBRARIES) and not name.endswith("_test")


def is_overridden(instance: Any, method: str) -> bool:
  """Whether the program, and not a library, defines an object's method."""
  origin = getattr(getattr(instance, method, None), "__module__", None)
  return origin is not None and (
    not origin.startswith(_LIBRARIES) or origin.endswith("_test")
  )
