"""Derivatives of loops, in forms that `tape.jacobian` can vectorize.

TensorFlow can vectorize a loop's first derivative, but not its second. It makes
the second as soon as it meets a loop under two tapes, or a persistent one.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends import graphs
from ipu_tensorflow_addons.backends.portable import autodiff, loops

Tensors = Sequence[tf.Tensor]
_Function = Callable[[Tensors], Tensors]


def dense(gradients: Sequence[Any], like: Tensors) -> Tensors:
  """Returns gradients as tensors with the shapes of `like`, and 0 for None."""
  results = [
    tf.zeros_like(tensor)
    if gradient is None
    else tf.convert_to_tensor(gradient)
    for gradient, tensor in zip(gradients, like)
  ]
  for result, tensor in zip(results, like):
    result.set_shape(tensor.shape)
  return results


def pullback(
  function: _Function, inputs: Tensors, d_outputs: Tensors
) -> Tensors:
  """Returns TensorFlow's own gradient of `function(inputs)`."""
  inputs = _copies(inputs)
  if not tf.executing_eagerly():
    # A tape would record nothing while forward mode is transposing a gradient.
    return _graph_gradients(function(inputs), inputs, d_outputs)
  with tf.GradientTape() as tape:
    tape.watch(inputs)
    outputs = list(function(inputs))
  return dense(tape.gradient(outputs, inputs, list(d_outputs)), inputs)


def vectorizable_pullback(
  function: _Function, inputs: Tensors, d_outputs: Tensors
) -> Tensors:
  """Does as `pullback`, for a function that may hold a loop's derivative."""
  compute = functools.partial(pullback, function, inputs, d_outputs)
  if not graphs.are_vectorized(d_outputs):
    # A tape would miss the outputs that a gradient adds to a loop it has seen.
    is_seen = autodiff.is_taped() and not tf.executing_eagerly()
    return autodiff.as_one_operation(compute) if is_seen else compute()
  with loops.unrolled():
    traced = autodiff.trace(lambda _: compute(), tf.TensorSpec([]))
  if not any(op.type.endswith("While") for op in traced.graph.get_operations()):
    return traced(tf.zeros([]))
  # The vectorizer does not look inside this operation, but runs it on each row.
  batches_of_one = tf.raw_ops.MapDefun(
    arguments=[tf.zeros([1])],
    captured_inputs=traced.captured_inputs,
    output_types=[x.dtype for x in inputs],
    output_shapes=[x.shape for x in inputs],
    f=traced,
  )
  return [batch[0] for batch in batches_of_one]


def vectorizable(loop: Callable[..., Nest]) -> Callable[..., Nest]:
  """Decorates a loop, all of whose float tensors are among its arguments.

  Tapes that would make its second derivative see it as one operation.
  """

  @functools.wraps(loop)
  def wrapped(*arguments: Nest) -> Nest:
    leaves = tf.nest.flatten(arguments)
    floats = {
      index: x
      for index, x in enumerate(leaves)
      if tf.is_tensor(x) and x.dtype.is_floating
    }
    if (
      not tf.inside_function()
      or not autodiff.is_taped_twice(list(floats.values()))
      or autodiff.is_in_forward_mode()
      or graphs.is_vectorized()
    ):
      return loop(*arguments)

    def call(inputs: Tensors) -> Nest:
      given = dict(zip(floats, inputs))
      mixed = [given.get(index, x) for index, x in enumerate(leaves)]
      return loop(*tf.nest.pack_sequence_as(arguments, mixed))

    inputs = _copies(list(floats.values()))
    with autodiff.untaped():
      results = call(inputs)
    outputs = _recorded(
      lambda inputs: tf.nest.flatten(call(inputs)),
      inputs,
      tf.nest.flatten(results),
    )
    return tf.nest.pack_sequence_as(results, outputs)

  return wrapped


def _recorded(
  function: _Function, inputs: Tensors, outputs: Tensors
) -> Tensors:
  """Tells tapes of `outputs`, which `function` made of `inputs` unseen."""
  count = len(inputs)

  def backward(operands: Tensors) -> Tensors:
    return pullback(function, operands[:count], operands[count:])

  def gradient(*upstream: Any) -> Tensors:
    d_outputs = _copies(dense(upstream, outputs))
    if (
      tf.compat.v1.get_default_graph() is not outputs[0].graph
      or graphs.are_vectorized(d_outputs)
      or autodiff.is_in_forward_mode()
    ):
      return vectorizable_pullback(function, inputs, d_outputs)
    with autodiff.untaped():  # This need not run the loop again.
      gradients = _graph_gradients(outputs, inputs, d_outputs)
    return _recorded(backward, [*inputs, *d_outputs], gradients)

  with autodiff.untaped():
    copies = _copies(outputs)
  autodiff.record(copies, inputs, gradient)
  return copies


def _copies(tensors: Tensors) -> Tensors:
  """Returns tensors that each get a gradient, though two were the same."""
  return [tf.identity(x) for x in tensors]


def _graph_gradients(
  outputs: Tensors, inputs: Tensors, d_outputs: Tensors
) -> Tensors:
  gradients = tf.gradients(
    list(outputs), list(inputs), list(d_outputs), stop_gradients=list(inputs)
  )
  return dense(gradients, inputs)
