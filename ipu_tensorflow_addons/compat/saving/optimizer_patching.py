"""What the modules that wrap Keras's saving of optimizers share."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from typing import Any, Callable, Iterator

Original = Callable[..., Any]


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
  """Replaces a function with `wrapper(original, *args, **kwargs)`."""
  original = getattr(owner, name)

  @functools.wraps(original)
  def wrapped(*args: Any, **kwargs: Any) -> Any:
    return wrapper(original, *args, **kwargs)

  setattr(owner, name, wrapped)


@contextlib.contextmanager
def setting(
  variable: contextvars.ContextVar[Any], value: Any
) -> Iterator[None]:
  """Gives a context variable a value for a while."""
  token = variable.set(value)
  try:
    yield
  finally:
    variable.reset(token)
