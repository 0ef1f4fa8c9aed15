"""`ipu.loops`: loops on the device that can read an infeed."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.ipu.ipu_infeed_queue import IPUInfeedQueue


def while_loop(
  condition: Callable[..., TensorLike],
  body: Callable[..., Nest],
  inputs: Nest = None,
  infeed_queue: IPUInfeedQueue | None = None,
  maximum_iterations: TensorLike | None = None,
  use_while_v1: bool = True,
) -> Nest:
  """Runs `body` for as long as `condition` holds.

  Args:
    condition: Takes the loop's values.
    body: Takes the loop's values and then an element of the infeed. It returns
      the next values, and any operations that must run.
    inputs: The first values: one, a list of them, or None.
    infeed_queue: Gives `body` an element at each step.
    maximum_iterations: The most steps to run.
    use_while_v1: It has no effect.

  Returns:
    The last values: one bare, several as a list, and none as an operation.
  """
  initial_values = [tf.convert_to_tensor(value) for value in _as_list(inputs)]
  input_dtypes = [value.dtype for value in initial_values]

  # TensorFlow's loops need a value even when the program's has none, so `dummy`
  # is carried beside the program's values.
  def continues(dummy: tf.Tensor, *values: tf.Tensor) -> TensorLike:
    return _call("condition", condition, values)

  def step(dummy: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
    element = () if infeed_queue is None else infeed_queue._dequeue()
    results = _as_list(_call("body", body, values, element))
    operations = [y for y in results if isinstance(y, tf.Operation)]
    outputs = [
      tf.convert_to_tensor(y)
      for y in results
      if y is not None and not isinstance(y, tf.Operation)
    ]
    output_dtypes = [y.dtype for y in outputs]
    if output_dtypes != input_dtypes:
      raise TypeError(
        "Mismatch between input types and output types for the loop's body: "
        f"{input_dtypes} and {output_dtypes}."
      )
    with tf.control_dependencies(operations):
      return [tf.identity(y) for y in (dummy, *outputs)]

  results = tf.while_loop(
    continues,
    step,
    [tf.constant(0), *initial_values],
    parallel_iterations=1,
    maximum_iterations=maximum_iterations,
  )
  dummy, *final_values = _as_list(results)
  if not final_values:
    return tf.group(dummy)
  return final_values[0] if len(final_values) == 1 else final_values


def repeat(
  n: TensorLike,
  body: Callable[..., Nest],
  inputs: Nest = None,
  infeed_queue: IPUInfeedQueue | None = None,
  use_while_v1: bool = True,
) -> Nest:
  """Runs `body` n times. The other arguments are those of `while_loop`."""
  return while_loop(lambda *_: True, body, inputs, infeed_queue, n)


def _as_list(values: Nest) -> list[Any]:
  if values is None:
    return []
  return list(values) if isinstance(values, (list, tuple)) else [values]


def _call(
  role: str,
  function: Callable[..., Nest],
  values: Sequence[tf.Tensor],
  element: Nest = (),
) -> Nest:
  """Calls a loop's body or condition with the values and an infeed's element.

  A tuple is spread over arguments, and a dictionary of strings over keywords.
  """
  arguments, keywords = list(values), {}
  if isinstance(element, dict) and all(isinstance(key, str) for key in element):
    keywords = element
  elif isinstance(element, tuple):
    arguments.extend(element)
  else:
    arguments.append(element)
  try:
    inspect.signature(function).bind(*arguments, **keywords)
  except TypeError as error:
    raise TypeError(
      f"The loop's {role} cannot be called with the specified inputs, "
      f"{len(arguments)} values and the keywords {list(keywords)}: {error}."
    ) from None
  return function(*arguments, **keywords)
