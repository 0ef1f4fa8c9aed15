"""Loops over time. `fold` and `scan` can be differentiated, also under XLA."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence, Tuple

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import (
  autodiff,
  compilation,
  tensors,
)

_State = Tuple[tf.Tensor, ...]


def _unstacked(sequence: tf.Tensor) -> tf.TensorArray:
  # Indexing a tensor in a loop would make a whole-sized gradient at each step.
  return tf.TensorArray(
    sequence.dtype,
    size=tensors.shape_of(sequence)[0],
    element_shape=sequence.shape[1:],
  ).unstack(sequence)


def _to_read(sequence: tf.Tensor) -> tf.TensorArray:
  """Unstacks a sequence, in a way whose gradient can be vectorized."""
  if not (tf.inside_function() and autodiff.is_taped()):
    return _unstacked(sequence)
  # `tf.vectorized_map` loses the shape of the elements if it is a constant.
  shape = tf.compat.v1.placeholder_with_default(
    tensors.shape_of(sequence)[1:], [sequence.shape.rank - 1]
  )
  flow = tf.raw_ops.TensorListFromTensor(tensor=sequence, element_shape=shape)
  return tf.TensorArray(sequence.dtype, flow=flow)


def _loop(
  body: Callable[..., Any], state: Any, sequences: Sequence[tf.Tensor]
) -> tuple[Any, list[tf.TensorArray]]:
  """Returns the last state, and the sequences as the loop hands them back."""
  steps = tensors.shape_of(sequences[0])[0]

  def advance(time: tf.Tensor, state: Any, arrays: Any) -> Any:
    slices = [array.read(time) for array in arrays]
    for part, sequence in zip(slices, sequences):
      part.set_shape(sequence.shape[1:])
    return time + 1, body(time, state, *slices), arrays

  # XLA needs `maximum_iterations` to size what it keeps for the gradient.
  return tf.while_loop(
    lambda time, *_: time < steps,
    advance,
    (tf.constant(0), state, [_to_read(sequence) for sequence in sequences]),
    maximum_iterations=steps,
  )[1:]


def _is_tensor_list(array: tf.TensorArray) -> bool:
  """It is not one eagerly, or with TensorFlow 1's control flow."""
  return array.flow.dtype == tf.variant


def _with_gradients_for(
  arrays: Sequence[tf.TensorArray], sequences: Sequence[tf.Tensor], results: Any
) -> Any:
  """Returns `results`, and has a tape give each array a gradient of zeros.

  The tape would make its own with `zeros_like`, which `tf.vectorized_map`
  cannot convert for a TensorArray.
  """
  pairs = [
    (array.flow, sequence)
    for array, sequence in zip(arrays, sequences)
    if _is_tensor_list(array) and sequence.dtype.is_floating
  ]
  if not pairs or not autodiff.is_taped():
    return results

  def gradient(*d_results: tf.Tensor) -> list[tf.Tensor]:
    empty_lists = [
      tf.raw_ops.TensorListReserve(
        element_shape=tensors.shape_of(sequence)[1:],
        num_elements=tensors.shape_of(sequence)[0],
        element_dtype=sequence.dtype,
      )
      for _, sequence in pairs
    ]
    return [*d_results, *empty_lists]

  flat = tf.nest.flatten(results)
  copies = [tf.identity(result) for result in flat]
  autodiff.record(copies, [*flat, *(flow for flow, _ in pairs)], gradient)
  return tf.nest.pack_sequence_as(results, copies)


def _in_any_mode(loop: Callable[..., Any]) -> Callable[..., Any]:
  """Lets forward mode differentiate a loop, which in a graph it cannot.

  It can differentiate the call of a function that holds the loop.
  """

  @functools.wraps(loop)
  def wrapped(*arguments: Any) -> Any:
    if tf.inside_function() and autodiff.is_in_forward_mode():
      return autodiff.as_one_operation(lambda: loop(*arguments))
    return loop(*arguments)

  return wrapped


def _shaped_like(new: _State, old: _State) -> _State:
  for part, before in zip(new, old):
    part.set_shape(before.shape)
  return tuple(new)


@_in_any_mode
def fold(
  step: Callable[..., _State], state: _State, sequences: Sequence[tf.Tensor]
) -> _State:
  """Applies `state = step(state, *slices)` along the sequences' first axis."""

  def body(_: tf.Tensor, state: _State, *slices: tf.Tensor) -> _State:
    return _shaped_like(step(state, *slices), state)

  state, arrays = _loop(body, state, sequences)
  return _with_gradients_for(arrays, sequences, state)


@_in_any_mode
def scan(
  step: Callable[..., _State], state: _State, sequences: Sequence[tf.Tensor]
) -> tuple[_State, tf.Tensor]:
  """Like `fold`, but also returns `state[0]` after each step, stacked."""
  steps, first = tensors.shape_of(sequences[0])[0], state[0]

  def body(time: tf.Tensor, carry: Any, *slices: tf.Tensor) -> Any:
    state = _shaped_like(step(carry[0], *slices), carry[0])
    return state, carry[1].write(time, state[0])

  # ONNX's converter takes only an array that is empty when the loop starts.
  history = tf.TensorArray(first.dtype, steps, element_shape=first.shape)
  (state, history), arrays = _loop(body, (state, history), sequences)
  stacked = tf.reshape(
    _stack(history, first), [steps, *tensors.shape_of(first)]
  )
  return _with_gradients_for(arrays, sequences, (state, stacked))


def _stack(array: tf.TensorArray, like: tf.Tensor) -> tf.Tensor:
  """Stacks an array, which may be empty, of tensors shaped as `like` is."""
  if like.shape.is_fully_defined() or not _is_tensor_list(array):
    return tf.cast(array.stack(), like.dtype)
  return tf.raw_ops.TensorListStack(
    input_handle=array.flow,
    element_shape=tf.shape(like),
    element_dtype=like.dtype,
  )


def record(
  body: Callable[[Any, Any], tuple[Any, Any]],
  state: Any,
  sequences: Any,
  like: Any,
  steps: tf.Tensor,
  backwards: bool = False,
) -> tuple[Any, Any]:
  """Runs `state, rows = body(state, slices)`, and stacks the rows.

  It is only for XLA, and has no gradient. `like` gives the stacks' shapes, and
  they are zero beyond `steps`.
  """
  shapes = tf.nest.flatten(like)

  def time_of(count: tf.Tensor) -> tf.Tensor:
    return steps - 1 - count if backwards else count

  def read(count: tf.Tensor) -> Any:
    # With `sequence[time]`, XLA would compile for each value of `steps`.
    time = tf.maximum(tf.minimum(time_of(count), steps - 1), 0)
    return tf.nest.map_structure(lambda s: tf.gather(s, time), sequences)

  def advance(count: tf.Tensor, old: Any, read_ahead: Any, stacks: Any) -> Any:
    if backwards:
      new, rows = compilation.apart(body(old, compilation.apart(read(count))))
    else:  # This does the same at the cost of a copy, and TFLite can take it.
      new, rows = body(old, read_ahead)
    stacks = [
      stack.write(time_of(count), row)
      for stack, row in zip(stacks, tf.nest.flatten(rows))
    ]
    return count + 1, _shaped_like(new, old), read(count + 1), stacks

  empty = [_unstacked(tf.zeros_like(part)) for part in shapes]
  _, state, _, stacks = tf.while_loop(
    lambda count, *_: count < steps, advance, (0, state, read(0), empty)
  )
  stacked = [
    tf.ensure_shape(stack.stack(), part.shape)
    for stack, part in zip(stacks, shapes)
  ]
  return state, tf.nest.pack_sequence_as(like, stacked)
