"""Reads the options that the SDK takes as an enum's member or as its name."""

from __future__ import annotations

import enum
from typing import TypeVar

_Enum = TypeVar("_Enum", bound=enum.Enum)


def parse_enum(kind: type[_Enum], value: _Enum | str) -> _Enum:
  """Returns the member that `value` is, or that it names in any letter case."""
  if isinstance(value, kind):
    return value
  if isinstance(value, str) and value.upper() in kind.__members__:
    return kind[value.upper()]
  raise ValueError(
    f"Cannot parse {value} as one of {kind.__name__}. Use one of "
    f"{list(kind.__members__)}."
  )
