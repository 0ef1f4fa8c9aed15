"""Loops over time that TensorFlow can differentiate, vectorize and export.

`tf.scan` fails at one or another of these: under XLA, in forward mode, inside
`tf.vectorized_map` or in ONNX's converter. Each helper below says which.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from typing import Callable, Iterator, NoReturn, Sequence, Tuple

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.portable import autodiff, tensors

State = Tuple[tf.Tensor, ...]

_is_unrolled = contextvars.ContextVar("is_unrolled", default=False)


@contextlib.contextmanager
def unrolled() -> Iterator[None]:
  """Has `fold` and `scan` make no loop if they know the number of steps.

  `tf.vectorized_map` cannot convert the second derivative of a loop.
  """
  token = _is_unrolled.set(True)
  try:
    yield
  finally:
    _is_unrolled.reset(token)


def _supports_forward_mode(loop: Callable[..., Nest]) -> Callable[..., Nest]:
  """Decorates a loop so that forward mode can differentiate it in a graph.

  Forward mode cannot differentiate a graph's loop, but it can differentiate the
  call of a function that holds one. A tape then misses how the tangents came
  about. So under one the loop is unrolled, or else they have no gradient.
  """

  @functools.wraps(loop)
  def wrapped(
    step: Callable[..., State], state: State, sequences: Sequence[tf.Tensor]
  ) -> Nest:
    run = functools.partial(loop, step, state, sequences)
    if not (tf.inside_function() and autodiff.is_in_forward_mode()):
      return run()
    traced = autodiff.trace(lambda: run())
    inputs = traced.captured_inputs
    inputs = [*inputs, *autodiff.tangents_of(inputs)]
    if not autodiff.is_watched(inputs):
      return traced()
    if sequences[0].shape[0]:
      with unrolled():
        return run()
    results = traced()
    if tangents := autodiff.tangents_of(tf.nest.flatten(results)):
      autodiff.record(tangents, inputs, _refuse_gradient)
    return results

  return wrapped


def _refuse_gradient(*_: tf.Tensor) -> NoReturn:
  raise NotImplementedError(
    "Inside a tf.function, a tape can differentiate forward mode's result only "
    "if the number of steps is known. Use two tapes, or a fixed shape."
  )


@_supports_forward_mode
def fold(
  step: Callable[..., State], state: State, sequences: Sequence[tf.Tensor]
) -> State:
  """Applies `state = step(state, *slices)` along the sequences' first axis."""
  if _is_unrolled.get() and sequences[0].shape[0]:
    return scan(step, state, sequences)[0]

  def body(_: tf.Tensor, state: State, *slices: tf.Tensor) -> State:
    return _with_shapes_of(state, step(state, *slices))

  state, arrays = _loop(body, state, sequences)
  return _with_zero_gradients_for(arrays, sequences, state)


@_supports_forward_mode
def scan(
  step: Callable[..., State], state: State, sequences: Sequence[tf.Tensor]
) -> tuple[State, tf.Tensor]:
  """Does as `fold`, and also returns `state[0]` after each step, stacked."""
  if _is_unrolled.get() and sequences[0].shape[0]:
    each_output = []
    for slices in zip(*map(tf.unstack, sequences)):
      state = step(state, *slices)
      each_output.append(state[0])
    return state, tf.stack(each_output)
  steps = tensors.shape_of(sequences[0])[0]
  output = state[0]

  def body(time: tf.Tensor, carry: Nest, *slices: tf.Tensor) -> Nest:
    state, history = carry
    state = _with_shapes_of(state, step(state, *slices))
    return state, history.write(time, state[0])

  # ONNX's converter takes only an array that is empty when the loop starts.
  history = tf.TensorArray(output.dtype, steps, element_shape=output.shape)
  (state, history), arrays = _loop(body, (state, history), sequences)
  outputs = tf.reshape(
    _stack(history, like=output), [steps, *tensors.shape_of(output)]
  )
  return _with_zero_gradients_for(arrays, sequences, (state, outputs))


def _with_shapes_of(old_state: State, new_state: State) -> State:
  """Returns the new state with the old one's static shapes, as a loop needs."""
  for old, new in zip(old_state, new_state):
    new.set_shape(old.shape)
  return tuple(new_state)


def _unstack(sequence: tf.Tensor) -> tf.TensorArray:
  """Returns the slices along a tensor's first axis, as an array."""
  return tf.TensorArray(
    sequence.dtype,
    size=tensors.shape_of(sequence)[0],
    element_shape=sequence.shape[1:],
  ).unstack(sequence)


def _loop(
  body: Callable[..., Nest], carry: Nest, sequences: Sequence[tf.Tensor]
) -> tuple[Nest, list[tf.TensorArray]]:
  """Repeats `carry = body(time, carry, *slices)`.

  Returns:
    The last carry, and the sequences' arrays as they come out of the loop.
  """
  steps = tensors.shape_of(sequences[0])[0]

  def advance(
    time: tf.Tensor, carry: Nest, arrays: list[tf.TensorArray]
  ) -> Nest:
    slices = [array.read(time) for array in arrays]
    for part, sequence in zip(slices, sequences):
      part.set_shape(sequence.shape[1:])
    return time + 1, body(time, carry, *slices), arrays

  # Indexing a tensor in a loop would make a whole-sized gradient at each step.
  arrays = [_unstack_for_reading(sequence) for sequence in sequences]
  _, carry, arrays = tf.while_loop(
    lambda time, *_: time < steps,
    advance,
    (tf.constant(0), carry, arrays),
    # XLA needs this to size what it keeps for the gradient.
    maximum_iterations=steps,
  )
  return carry, arrays


def _unstack_for_reading(sequence: tf.Tensor) -> tf.TensorArray:
  """Unstacks a sequence, in a way whose gradient can be vectorized."""
  if not (tf.inside_function() and autodiff.is_taped()):
    return _unstack(sequence)
  # `tf.vectorized_map` loses the shape of the elements if it is a constant.
  shape = tf.compat.v1.placeholder_with_default(
    tensors.shape_of(sequence)[1:], [sequence.shape.rank - 1]
  )
  flow = tf.raw_ops.TensorListFromTensor(tensor=sequence, element_shape=shape)
  return tf.TensorArray(sequence.dtype, flow=flow)


def _stack(array: tf.TensorArray, like: tf.Tensor) -> tf.Tensor:
  """Stacks an array, which may be empty, of tensors shaped as `like` is."""
  if like.shape.is_fully_defined() or not _is_tensor_list(array):
    return tf.cast(array.stack(), like.dtype)
  return tf.raw_ops.TensorListStack(
    input_handle=array.flow,
    element_shape=tf.shape(like),
    element_dtype=like.dtype,
  )


def _is_tensor_list(array: tf.TensorArray) -> bool:
  """Returns whether an array is a TensorList, as in a TensorFlow 2 graph."""
  return array.flow.dtype == tf.variant


def _with_zero_gradients_for(
  arrays: Sequence[tf.TensorArray],
  sequences: Sequence[tf.Tensor],
  results: Nest,
) -> Nest:
  """Returns `results`, and has a tape give each array a gradient of zeros.

  The tape would make its own with `zeros_like`, which `tf.vectorized_map`
  cannot convert for a TensorArray.
  """
  differentiable = [
    (array.flow, sequence)
    for array, sequence in zip(arrays, sequences)
    if _is_tensor_list(array) and sequence.dtype.is_floating
  ]
  if not differentiable or not autodiff.is_taped():
    return results

  def gradient(*d_results: tf.Tensor) -> list[tf.Tensor]:
    empty_lists = [
      tf.raw_ops.TensorListReserve(
        element_shape=tensors.shape_of(sequence)[1:],
        num_elements=tensors.shape_of(sequence)[0],
        element_dtype=sequence.dtype,
      )
      for _, sequence in differentiable
    ]
    return [*d_results, *empty_lists]

  originals = tf.nest.flatten(results)
  copies = [tf.identity(result) for result in originals]
  flows = [flow for flow, _ in differentiable]
  autodiff.record(copies, [*originals, *flows], gradient)
  return tf.nest.pack_sequence_as(results, copies)
