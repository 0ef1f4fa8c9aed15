"""Keeps the Python functions that stand in for a program's C++ operations.

It needs no TensorFlow, so a function can be given before the model is
installed.
"""

from __future__ import annotations

import os
from typing import Any, Callable, NamedTuple, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _StandIn(NamedTuple):
  library: str
  op_name: str | None
  function: Callable[..., Any]


_known: list[_StandIn] = []


def custom_op(
  library: str, op_name: str | None = None
) -> Callable[[_Function], _Function]:
  """Returns a decorator that makes a function stand in for a C++ operation.

  The function is called as `function(inputs, attributes, outs)`, with what the
  program gave to `precompiled_user_op` or `cpu_user_operation`. It returns a
  list of tensors, as `outs` describes. TensorFlow supplies its gradient. With a
  Poplar SDK it is never called.

  >>> @custom_op("gather_scatter")
  ... def gather(inputs, attributes, outs):
  ...   return [tf.gather(*inputs, batch_dims=1)]

  Args:
    library: Part of the name of the library's file, which need not exist.
    op_name: That of the operation, if the library has several.
  """
  if not isinstance(library, str) or not library:
    raise TypeError(
      "custom_op takes part of a library's file name, as in "
      f'@custom_op("my_library"), but was given {library!r}.'
    )

  def register(function: _Function) -> _Function:
    _known.append(_StandIn(library, op_name, function))
    return function

  return register


def find(library_path: str, op_name: str) -> Callable[..., Any] | None:
  """Returns the latest of the stand-ins that name an operation most closely."""
  file_name = os.path.basename(library_path)
  matches = [
    known
    for known in reversed(_known)
    if known.library in file_name and known.op_name in (None, op_name)
  ]
  best = max(
    matches, key=lambda x: (bool(x.op_name), len(x.library)), default=None
  )
  return best and best.function
