"""Sums the probabilities of all paths through CTC's lattice.

For L labels, a path runs through S = 2L + 1 states: blank, label, blank, ...,
label, blank. At each of T steps it stays, moves on by one state, or skips the
blank between two different labels. `emissions`, `[T, B, S]`, holds the
log-probability of each state's class, and `alpha`, `[B, S]`, that of all the
paths that have reached each state.
"""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from ipu_tensorflow_addons.backends.portable import (
  derivatives,
  log_space,
  loops,
  tensors,
)


class Lattice(NamedTuple):
  """Where the paths of B sequences may go.

  Attributes:
    is_step: `[T, B, 1]`, the steps that are not padding.
    may_skip_to: `[B, S]`, the states that a path may reach from two before.
    is_end: `[B, S]`, the states in which a path may end.
  """

  is_step: tf.Tensor
  may_skip_to: tf.Tensor
  is_end: tf.Tensor


@derivatives.vectorizable
def log_likelihood(emissions: tf.Tensor, lattice: Lattice) -> tf.Tensor:
  """Returns `[B]`, the log-probability of all paths, by the forward pass."""
  _, batch, states = tensors.shape_of(emissions)
  dtype = emissions.dtype

  def step(
    state: loops.State, emission: tf.Tensor, is_step: tf.Tensor
  ) -> loops.State:
    (stayed,) = state
    padded = pad_states(stayed, 2, 0)
    skipped = log_space.only_where(lattice.may_skip_to, padded[:, :-2], dtype)
    arrived = log_space.add(stayed, padded[:, 1:-1], skipped) + emission
    return (tf.where(is_step, arrived, stayed),)

  # Before any step, every path is in the first state.
  position = tf.broadcast_to(tf.range(states), [batch, states])
  first_alpha = log_space.only_where(tf.equal(position, 0), 0, dtype)
  (alpha,) = loops.fold(step, (first_alpha,), [emissions, lattice.is_step])
  ends = log_space.only_where(lattice.is_end, alpha, dtype)
  return tf.reduce_logsumexp(ends, axis=1)


def pad_states(
  values: tf.Tensor, left: int, right: int, fill: float = log_space.ZERO
) -> tf.Tensor:
  """Pads each row with `fill`, by default with states that are impossible."""
  # Some releases of `tf.vectorized_map` ignore `constant_values`, so that goes
  # in a row which they have no need to vectorize.
  zeros = tf.zeros(tensors.shape_of(values)[1:], values.dtype)
  margins = tf.pad(zeros, [[left, right]], constant_values=fill)
  return tf.pad(values, [[0, 0], [left, right]]) + margins
