"""Stands in for what is not modelled: it imports, and raises when it is used.

So a program that only imports such a feature, or uses it on a path that this
run does not take, still runs.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any, Callable

from ipu_tensorflow_addons.ipu_model import modules

_SOME_FEATURE = "this part of IPU TensorFlow"


class _StandInType(type):
  """The metaclass of stand-ins, whose public attributes are stand-ins too."""

  _feature: str

  def __getattr__(cls, name: str) -> type:
    return stand_ins(cls.__name__, cls._feature)(name)


def stand_in(name: str, feature: str) -> type:
  """Returns a class that can be imported or subclassed, but not called.

  Args:
    name: The name of the SDK's function or class.
    feature: What it needs, to follow "The IPU model does not model".
  """

  def refuse(*args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(
      f"The IPU model does not model {feature}, which {name} needs. "
      "Run this part of the program with a Poplar SDK."
    )

  return _StandInType(name, (), {"__new__": refuse, "_feature": feature})


def stand_ins(owner: str, feature: str = _SOME_FEATURE) -> Callable[[str], Any]:
  """Returns a module's `__getattr__`, which gives a stand-in for any name.

  Names that start with an underscore stay missing, since Python and its tools
  probe for those.
  """

  def get_stand_in(name: str) -> type:
    if name.startswith("_"):
      raise AttributeError(name)
    return stand_in(f"{owner}.{name}", feature)

  return get_stand_in


def module(
  name: str, feature: str = _SOME_FEATURE, **members: Any
) -> ModuleType:
  """Provides a module in which every name but `members` is a stand-in."""
  return modules.module(name, __getattr__=stand_ins(name, feature), **members)
