"""`ipu.loops`: loops on the device that can read an infeed."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest, TensorLike
from ipu_tensorflow_addons.ipu_model.ipu import _calling
from ipu_tensorflow_addons.ipu_model.ipu.ipu_infeed_queue import IPUInfeedQueue
from ipu_tensorflow_addons.ipu_model.runtime import loops, tracing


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
  return _loop(condition, body, inputs, infeed_queue, maximum_iterations)


def repeat(
  n: TensorLike,
  body: Callable[..., Nest],
  inputs: Nest = None,
  infeed_queue: IPUInfeedQueue | None = None,
  use_while_v1: bool = True,
) -> Nest:
  """Runs `body` n times. The other arguments are those of `while_loop`."""
  return _loop(None, body, inputs, infeed_queue, n)


def _loop(
  condition: Callable[..., TensorLike] | None,
  body: Callable[..., Nest],
  inputs: Nest,
  infeed_queue: IPUInfeedQueue | None,
  limit: TensorLike | None,
) -> Nest:
  initial_values = list(map(tf.convert_to_tensor, _calling.as_list(inputs)))
  input_dtypes = [value.dtype.base_dtype for value in initial_values]
  count = None if condition else tf.get_static_value(limit)
  # Poplar can count the steps of a condition on an integer that it knows.
  integers = [x for x in initial_values if x.dtype.is_integer]
  is_counted = not condition or any(
    tf.get_static_value(x) is not None for x in integers
  )

  def continues(index: tf.Tensor, *values: tf.Tensor) -> TensorLike:
    is_early = True if limit is None else index < tf.cast(limit, tf.int32)
    if condition is None:
      return is_early
    role = "The loop's condition"
    return tf.logical_and(is_early, _calling.call(role, condition, values))

  def step(index: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
    graph = tf.compat.v1.get_default_graph()
    loops.enter(loops.Loop(index, count and int(count), is_counted))
    if is_pruned := tracing.runs_only_results(graph.outer_graph):
      tracing.run_only_results(graph)
    element = () if infeed_queue is None else infeed_queue._dequeue()
    results = _calling.call("The loop's body", body, values, element)
    outputs, operations = _calling.split(results)
    output_dtypes = [y.dtype for y in outputs]
    if output_dtypes != input_dtypes:
      raise TypeError(
        "Mismatch between input types and output types for the loop's body: "
        f"{input_dtypes} and {output_dtypes}."
      )
    with tf.control_dependencies([*operations, *tf.nest.flatten(element)]):
      outputs = [tf.identity(y) for y in (index + 1, *outputs)]
    if is_pruned:
      tracing.drop_unneeded(outputs)
    return outputs

  def run() -> list[tf.Tensor]:
    results = tf.while_loop(
      continues, step, [tf.constant(0), *initial_values], parallel_iterations=1
    )
    return _calling.as_list(results)

  index, *final_values = _calling.in_program(run)
  if not final_values:
    return tf.group(index)
  return final_values[0] if len(final_values) == 1 else final_values
