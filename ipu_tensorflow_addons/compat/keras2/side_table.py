"""Keeps values beside objects that cannot hold them."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class SideTable(Generic[_Value]):
  """Has a value for an object, until that object dies.

  Unlike a `WeakKeyDictionary` it goes by identity. An array has no hash, and a
  user's layer may have none, or may equal another.
  """

  def __init__(self) -> None:
    self._values: dict[int, _Value] = {}

  def get(self, owner: object) -> _Value | None:
    return self._values.get(id(owner))

  def setdefault(self, owner: object, value: _Value) -> _Value:
    if id(owner) not in self._values:
      weakref.finalize(owner, self._values.pop, id(owner), None)
    return self._values.setdefault(id(owner), value)
