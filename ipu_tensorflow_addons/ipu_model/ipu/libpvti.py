"""`libpvti`, the SDK's library of trace points. This one traces nothing."""

from __future__ import annotations

import contextlib
from typing import Any, Callable


def _do_nothing(*args: Any, **kwargs: Any) -> None:
  pass


class _Silent(contextlib.nullcontext):
  """Accepts any arguments and any method call, and does nothing."""

  def __init__(self, *args: Any, **kwargs: Any) -> None:
    super().__init__()

  # Programs call these on the class too, as in `Tracepoint.begin(...)`.
  begin = end = event = staticmethod(_do_nothing)

  def __getattr__(self, name: str) -> type[_Silent]:
    if name.startswith("_"):
      raise AttributeError(name)
    return _Silent


Graph = Tracepoint = createTraceChannel = _Silent
closeTrace = enableTraceChannel = disableTraceChannel = _do_nothing


def checkTraceChannel(*args: Any, **kwargs: Any) -> bool:
  """Returns False, since no channel is ever enabled."""
  return False


def instrument_fn(*args: Any, **kwargs: Any) -> Callable[..., Any]:
  """Returns a decorator that leaves its function as it is."""
  return lambda function: function
