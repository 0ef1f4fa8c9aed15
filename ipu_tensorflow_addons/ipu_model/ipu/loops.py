"""`ipu.loops`: loops on the device that can read an infeed."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Sequence

import tensorflow as tf


def _as_list(values: Any) -> list[Any]:
  if values is None:
    return []
  return list(values) if isinstance(values, (list, tuple)) else [values]


def _call(
  role: str,
  function: Callable[..., Any],
  values: Sequence[Any],
  element: Any = (),
) -> Any:
  keywords = {}
  if isinstance(element, dict) and all(isinstance(key, str) for key in element):
    keywords, element = element, ()
  arguments = [*values, *(element if isinstance(element, tuple) else [element])]
  try:
    inspect.signature(function).bind(*arguments, **keywords)
  except TypeError as error:
    raise TypeError(
      f"The loop's {role} cannot be called with the specified inputs, "
      f"{len(arguments)} values and the keywords {list(keywords)}: {error}."
    ) from None
  return function(*arguments, **keywords)


def while_loop(
  condition: Callable[..., Any],
  body: Callable[..., Any],
  inputs: Any = None,
  infeed_queue: Any = None,
  maximum_iterations: Any = None,
  use_while_v1: bool = True,
) -> Any:
  """Returns one value bare, several as a list, and none as an operation."""
  initial = [tf.convert_to_tensor(value) for value in _as_list(inputs)]
  dtypes = [value.dtype for value in initial]

  # TensorFlow's loops need a value, even when the program's has none.
  def step(spare: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
    element = () if infeed_queue is None else infeed_queue._dequeue()
    results = _as_list(_call("body", body, values, element))
    operations = [y for y in results if isinstance(y, tf.Operation)]
    outputs = [
      tf.convert_to_tensor(y)
      for y in results
      if y is not None and not isinstance(y, tf.Operation)
    ]
    if [y.dtype for y in outputs] != dtypes:
      raise TypeError(
        "Mismatch between input types and output types for the loop's body: "
        f"{dtypes} and {[y.dtype for y in outputs]}."
      )
    with tf.control_dependencies(operations):
      return [tf.identity(y) for y in (spare, *outputs)]

  spare, *final = _as_list(
    tf.while_loop(
      lambda _, *values: _call("condition", condition, values),
      step,
      [tf.constant(0), *initial],
      parallel_iterations=1,
      maximum_iterations=maximum_iterations,
    )
  )
  if not final:
    return tf.group(spare)
  return final[0] if len(final) == 1 else final


def repeat(
  n: Any,
  body: Callable[..., Any],
  inputs: Any = None,
  infeed_queue: Any = None,
  use_while_v1: bool = True,
) -> Any:
  """Runs `body` n times, as `while_loop` does."""
  return while_loop(lambda *_: True, body, inputs, infeed_queue, n)
