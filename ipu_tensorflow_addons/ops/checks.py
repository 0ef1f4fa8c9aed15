"""Checks of arguments that several operations and layers have."""

from __future__ import annotations

import numbers
from typing import Any


def positive_integer(name: str, value: Any) -> int:
  if not isinstance(value, numbers.Integral) or int(value) < 1:
    raise ValueError(f"`{name}` must be a positive integer, but was {value!r}.")
  return int(value)


def sizes_differ(first: int | None, second: int | None) -> bool:
  """Whether two sizes are both known, and are not the same."""
  return None not in (first, second) and first != second
