"""Stands in for what `names` lists as refused: it imports, and raises on use.

So a program that only imports such a feature, or uses it on a path that this
run does not take, still runs.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

from ipu_tensorflow_addons.ipu_model import modules, names


class _StandInType(type):
  """The metaclass of stand-ins, whose public attributes are stand-ins too."""

  _refusal: names.Refused

  def __getattr__(cls, name: str) -> type:
    return _attribute(cls.__name__, cls._refusal, name)


@functools.lru_cache(maxsize=None)
def stand_in(name: str, refusal: names.Refused) -> type:
  """Returns a class that can be imported or subclassed, but not called."""

  def refuse(*args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(
      f"The IPU model does not model {refusal.feature}, which {name} needs. "
      f"{refusal.instead}"
    )

  return _StandInType(name, (), {"__new__": refuse, "_refusal": refusal})


def provide_refused() -> None:
  """Provides a stand-in for each refused name, under every path."""
  for row in names.TABLE:
    if not isinstance(row.status, names.Refused):
      continue
    for path in row.paths:
      module = sys.modules.get(path) or modules.module(path)
      for name in row.names:
        vars(module)[name] = stand_in(name, row.status)
      if not row.names:  # The whole module is refused.
        vars(module)["__getattr__"] = functools.partial(
          _attribute, path, row.status
        )


def _attribute(owner: str, refusal: names.Refused, name: str) -> type:
  if name.startswith("_"):  # Python and its tools probe for such names.
    raise AttributeError(name)
  return stand_in(f"{owner}.{name}", refusal)
