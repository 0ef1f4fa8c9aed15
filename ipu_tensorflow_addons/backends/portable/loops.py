"""Loops over time. `fold` and `scan` can be differentiated, also under XLA."""

from __future__ import annotations

from typing import Any, Callable, Sequence, Tuple

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import compilation, tensors

_State = Tuple[tf.Tensor, ...]


def _unstacked(sequence: tf.Tensor) -> tf.TensorArray:
  # Indexing a tensor in a loop would make a whole-sized gradient at each step.
  return tf.TensorArray(
    sequence.dtype,
    size=tensors.shape_of(sequence)[0],
    element_shape=sequence.shape[1:],
  ).unstack(sequence)


def _loop(
  body: Callable[..., Any], state: Any, sequences: Sequence[tf.Tensor]
) -> Any:
  steps = tensors.shape_of(sequences[0])[0]
  arrays = [_unstacked(sequence) for sequence in sequences]

  def advance(time: tf.Tensor, state: Any) -> Any:
    return time + 1, body(time, state, *(array.read(time) for array in arrays))

  # XLA needs `maximum_iterations` to size what it keeps for the gradient.
  return tf.while_loop(
    lambda time, _: time < steps,
    advance,
    (tf.constant(0), state),
    maximum_iterations=steps,
  )[1]


def _shaped_like(new: _State, old: _State) -> _State:
  return tuple(tf.ensure_shape(a, b.shape) for a, b in zip(new, old))


def fold(
  step: Callable[..., _State], state: _State, sequences: Sequence[tf.Tensor]
) -> _State:
  """Applies `state = step(state, *slices)` along the sequences' first axis."""

  def body(_: tf.Tensor, state: _State, *slices: tf.Tensor) -> _State:
    return _shaped_like(step(state, *slices), state)

  return _loop(body, state, sequences)


def scan(
  step: Callable[..., _State], state: _State, sequences: Sequence[tf.Tensor]
) -> tuple[_State, tf.Tensor]:
  """Like `fold`, but also returns `state[0]` after each step, stacked."""
  steps, first = tensors.shape_of(sequences[0])[0], state[0]

  def body(time: tf.Tensor, carry: Any, *slices: tf.Tensor) -> Any:
    state = _shaped_like(step(carry[0], *slices), carry[0])
    return state, carry[1].write(time + 1, state[0])

  # With no steps, an array that did not hold `first` could not be stacked.
  history = tf.TensorArray(first.dtype, steps + 1, element_shape=first.shape)
  state, history = _loop(body, (state, history.write(0, first)), sequences)
  return state, tf.reshape(
    history.stack()[1:], [steps, *tensors.shape_of(first)]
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
