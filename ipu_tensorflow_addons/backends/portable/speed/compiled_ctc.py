"""`ctc_lattice.log_likelihood` for XLA, by the forward-backward algorithm.

The gradient of the likelihood is each state's posterior probability, which a
backward pass over the lattice gives without differentiating the loop.
"""

from __future__ import annotations

import dataclasses

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.portable import ctc_lattice, log_space
from ipu_tensorflow_addons.backends.portable.ctc_lattice import Lattice
from ipu_tensorflow_addons.backends.portable.loops import State
from ipu_tensorflow_addons.backends.portable.speed import (
  compilation,
  custom_gradients,
  xla_hints,
  xla_loops,
)

_MIN_COMPILED_SIZE = 2**12


def log_likelihood(emissions: tf.Tensor, lattice: Lattice) -> tf.Tensor:
  """Returns what its namesake does, compiled if that is worthwhile."""
  if compilation.is_worthwhile(emissions.shape, _MIN_COMPILED_SIZE):
    return custom_gradients.call(_Kernel(), emissions, lattice)
  return ctc_lattice.log_likelihood(emissions, lattice)


@dataclasses.dataclass(frozen=True)
class _Kernel:
  """Its residual is alpha after each step, `[T, B, S]`."""

  def plain(self, emissions: tf.Tensor, lattice: Lattice) -> tf.Tensor:
    return ctc_lattice.log_likelihood(emissions, lattice)

  def forward(
    self, emissions: tf.Tensor, lattice: Lattice
  ) -> tuple[tf.Tensor, tf.Tensor]:
    def step(state: State, slices: Nest) -> tuple[State, tf.Tensor]:
      emission, is_step = slices
      padded_alpha = xla_hints.optimization_barrier(
        ctc_lattice.pad_states(state[0], 2, 0)
      )
      alpha = ctc_lattice.next_alpha(
        padded_alpha, emission, is_step, lattice.may_skip_to
      )
      return (alpha,), alpha

    (alpha,), alphas = xla_loops.scan(
      step,
      (ctc_lattice.first_alpha(emissions),),
      sequences=(emissions, lattice.is_step),
      stacks_like=emissions,
    )
    return ctc_lattice.sum_of_ends(alpha, lattice.is_end), alphas

  def backward(
    self,
    emissions: tf.Tensor,
    lattice: Lattice,
    alphas: tf.Tensor,
    d_likelihood: tf.Tensor,
  ) -> tf.Tensor:
    dtype = emissions.dtype
    may_skip_from = tf.pad(lattice.may_skip_to, [[0, 0], [0, 2]])[:, 2:]

    # Beta is the log-probability of going on from each state to an end.
    def step(state: State, slices: Nest) -> tuple[State, tf.Tensor]:
      (beta,) = state
      emission, is_step = slices
      onward = xla_hints.optimization_barrier(
        ctc_lattice.pad_states(beta + emission, 0, 2)
      )
      skipping = log_space.only_where(may_skip_from, onward[:, 2:], dtype)
      staying, moving = onward[:, :-2], onward[:, 1:-1]
      earlier_beta = log_space.add(staying, moving, skipping)
      return (tf.where(is_step, earlier_beta, beta),), beta

    _, betas = xla_loops.scan(
      step,
      (log_space.only_where(lattice.is_end, 0, dtype),),
      sequences=(emissions, lattice.is_step),
      stacks_like=emissions,
      reverse=True,
    )
    # Dividing by each step's own sum cancels most of the rounding.
    posterior = tf.nn.softmax(alphas + betas)
    d_emissions = posterior * d_likelihood[:, None]
    return tf.where(lattice.is_step, d_emissions, tf.zeros([], dtype))
