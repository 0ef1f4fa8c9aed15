"""The loop over time of the compiled kernels. It has no gradient."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.portable import loops
from ipu_tensorflow_addons.backends.portable.speed import xla_hints


def scan(
  step: Callable[[loops.State, Nest], tuple[loops.State, Nest]],
  state: loops.State,
  sequences: Nest,
  stacks_like: Nest,
  reverse: bool = False,
) -> tuple[loops.State, Nest]:
  """Repeats `state, rows = step(state, slices)`, and stacks the rows.

  Args:
    step: What to repeat.
    state: The first state.
    sequences: Tensors `[T, ...]` with a known T, of which a step gets a slice.
    stacks_like: Tensors with the shapes and dtypes of the stacked rows.
    reverse: Whether to go from the last slice to the first.

  Returns:
    The last state, and the stacks, which are in the order of the sequences.
  """
  steps = tf.nest.flatten(sequences)[0].shape[0]
  templates = tf.nest.flatten(stacks_like)

  def time_of(count: tf.Tensor) -> tf.Tensor:
    return steps - 1 - count if reverse else count

  def read(count: tf.Tensor) -> Nest:
    # The last step reads ahead, to a time that does not exist.
    time = tf.maximum(tf.minimum(time_of(count), steps - 1), 0)
    return tf.nest.map_structure(lambda x: tf.gather(x, time), sequences)

  def advance(
    count: tf.Tensor,
    old_state: loops.State,
    read_ahead: Nest,
    stacks: list[tf.TensorArray],
  ) -> Nest:
    if reverse:
      slices = xla_hints.optimization_barrier(read(count))
      new_state, rows = xla_hints.optimization_barrier(step(old_state, slices))
    else:
      # Slices that the step before has read cannot be fused with this one
      # either. That costs a copy, but unlike a barrier, TFLite can convert it.
      new_state, rows = step(old_state, read_ahead)
    stacks = [
      stack.write(time_of(count), row)
      for stack, row in zip(stacks, tf.nest.flatten(rows))
    ]
    new_state = loops.with_shapes_of(old_state, new_state)
    return count + 1, new_state, read(count + 1), stacks

  blanks = [loops.unstack(tf.zeros_like(template)) for template in templates]
  _, state, _, stacks = tf.while_loop(
    lambda count, *_: count < steps, advance, (0, state, read(0), blanks)
  )
  stacked = [
    tf.ensure_shape(stack.stack(), template.shape)
    for stack, template in zip(stacks, templates)
  ]
  return state, tf.nest.pack_sequence_as(stacks_like, stacked)
