"""`ipu.functional_ops`: functions whose code an IPU keeps only once."""

from __future__ import annotations

import functools
from typing import Any, Callable

from ipu_tensorflow_addons._typing import Nest


def outlined_function(
  func: Callable[..., Nest] | None = None,
  unique_sharding: bool = False,
  keep_input_layouts: bool | None = None,
  name: str | None = None,
) -> Callable[..., Any]:
  """Decorates a function, bare or with options. It changes no value.

  As in the SDK, the result takes no keyword arguments.
  """
  if func is None:
    return outlined_function

  @functools.wraps(func)
  def positional_only(*args: Nest) -> Nest:
    return func(*args)

  return positional_only
