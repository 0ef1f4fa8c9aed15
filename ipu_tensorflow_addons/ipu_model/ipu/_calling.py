"""How loops and pipelines call the functions that a program gives them."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.ipu_model.runtime import (
  placement,
  programs,
  system,
  tracing,
)


def as_list(values: Nest) -> list[Any]:
  if values is None:
    return []
  return list(values) if isinstance(values, (list, tuple)) else [values]


def split(results: Nest) -> tuple[list[tf.Tensor], list[tf.Operation]]:
  """Returns a function's results as tensors, and the operations among them."""
  results = [y for y in as_list(results) if y is not None]
  tensors = [y for y in results if not isinstance(y, tf.Operation)]
  operations = [y for y in results if isinstance(y, tf.Operation)]
  return list(map(tf.convert_to_tensor, tensors)), operations


def arguments(
  values: Sequence[tf.Tensor], element: Nest
) -> tuple[list[Any], dict[str, Any]]:
  """Returns the arguments and keywords for some values and an infeed's element.

  A tuple is spread over arguments, and a dictionary of strings over keywords,
  even if it is alone in a tuple.
  """
  parts = list(element) if isinstance(element, tuple) else [element]
  is_dict = len(parts) == 1 and isinstance(parts[0], dict)
  if is_dict and all(isinstance(key, str) for key in parts[0]):
    return list(values), dict(parts[0])
  return [*values, *parts], {}


def call(
  role: str,
  function: Callable[..., Nest],
  values: Sequence[tf.Tensor],
  element: Nest = (),
) -> Nest:
  """Calls a function with those arguments. `role` names it in a message."""
  args, kwargs = arguments(values, element)
  try:
    inspect.signature(function).bind(*args, **kwargs)
  except TypeError as error:
    raise TypeError(
      f"{role} cannot be called with the specified inputs, {len(args)} values "
      f"and the keywords {list(kwargs)}: {error}."
    ) from None
  return tracing.like_its_caller(function)(*args, **kwargs)


def in_program(function: Callable[[], list[tf.Tensor]]) -> list[tf.Tensor]:
  """Calls a function in the program being traced, or as one of its own."""
  if system.tracing.compiling:
    return function()
  is_for_session = tracing.is_session_graph()

  def program() -> list[tf.Tensor]:
    if is_for_session:
      tracing.run_only_results(tf.compat.v1.get_default_graph())
    return function()

  with system.tracing_with(placed_on=None):
    device = placement.current_ipu()
    if device is None and tf.inside_function():
      return function()
    traced = programs.trace(program) if device else tracing.trace_once(program)
    device = device or system.tracing.placed_on
  return programs.call(traced, device) if device else traced()
