"""Lets a patch tell the code further down a call what Keras is doing."""

from __future__ import annotations

import contextlib
import contextvars
from typing import Iterator, TypeVar

_Value = TypeVar("_Value")


@contextlib.contextmanager
def setting(
  variable: contextvars.ContextVar[_Value], value: _Value
) -> Iterator[None]:
  """Gives a context variable a value inside the `with` block."""
  token = variable.set(value)
  try:
    yield
  finally:
    variable.reset(token)
