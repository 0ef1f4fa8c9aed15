"""Stand-ins that import, and raise one clear error when they are used."""

from __future__ import annotations

from typing import Any

from ipu_tensorflow_addons.ipu_model import patching


class _Unmodelled(type):
  def __getattr__(cls, name: str) -> Any:
    if name.startswith("_"):
      raise AttributeError(name)
    return stand_in(f"{cls.__name__}.{name}", cls._feature)


def stand_in(name: str, feature: str) -> Any:
  """Returns something that can be imported or subclassed, but not called."""

  def refuse(*_args: Any, **_kwargs: Any) -> None:
    raise NotImplementedError(
      f"The IPU model does not model {feature}, which {name} needs. "
      "Run this part of the program with a Poplar SDK."
    )

  return _Unmodelled(name, (), {"__new__": refuse, "_feature": feature})


def module(name: str, feature: str, **members: Any) -> Any:
  """Provides a module in which every other public name is a stand-in."""

  def member(member: str) -> Any:
    if member.startswith("_"):
      raise AttributeError(member)
    return stand_in(f"{name}.{member}", feature)

  return patching.module(name, __getattr__=member, **members)
