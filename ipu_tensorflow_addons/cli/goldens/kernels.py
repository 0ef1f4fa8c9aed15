"""A function for each operation of the catalogue, under the same name.

Each takes the arrays and the arguments of a folder by name, and returns the
outputs in the order that the catalogue lists them. Sequences are time-major.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

import tensorflow as tf

from ipu_tensorflow_addons._typing import Nest
from ipu_tensorflow_addons.backends.cells import Cell
from ipu_tensorflow_addons.backends.portable import update_rules
from ipu_tensorflow_addons.ops import attention as attention_ops
from ipu_tensorflow_addons.ops import (
  ctc,
  f8_ops,
  linear,
  normalization,
  recurrent,
)

_RANKS = range(2, 7)


def tensordot_inputs(seed: int) -> Iterator[tuple[str, dict[str, tf.Tensor]]]:
  """Yields the name and the operands of each folder of a tensordot set.

  The order of the draws must stay, so that the default seed goes on giving the
  sets that people already have.
  """
  generator = tf.random.Generator.from_seed(seed)

  def sizes(count: int) -> list[int]:
    return generator.uniform([count], 1, 5, tf.int32).numpy().tolist()

  for a_rank in _RANKS:
    last_two = sizes(2)
    a = generator.normal(sizes(a_rank - 2) + last_two)
    for b_rank in _RANKS:
      b = generator.normal(sizes(b_rank - 2) + last_two)
      yield f"Test_{a_rank}_{b_rank}", {"a": a, "b": b}


def tensordot(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
  return tf.tensordot(a, b, [[-2], [-2]])


def attention(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, **options: Any) -> Nest:
  return attention_ops.padded_attention(q, k, v, **options)


def lstm(
  x: tf.Tensor,
  h0: tf.Tensor,
  c0: tf.Tensor,
  lengths: tf.Tensor,
  **weights: tf.Tensor,
) -> Nest:
  return recurrent.run(Cell(**weights), x, [h0, c0], lengths=lengths)


def gru(
  x: tf.Tensor,
  h0: tf.Tensor,
  bias: tf.Tensor,
  lengths: tf.Tensor,
  scores: tf.Tensor | None = None,
  **kernels: tf.Tensor,
) -> Nest:
  """Runs a GRU, or with attention `scores` an AUGRU.

  A `bias` with two rows holds those of the input and of the state. The reset
  gate then comes after the recurrent product.
  """
  recurrent_bias = None
  if bias.shape.rank == 2:
    bias, recurrent_bias = tf.unstack(bias)
  cell = Cell(bias=bias, recurrent_bias=recurrent_bias, **kernels)
  return recurrent.run(cell, x, [h0], lengths=lengths, attention=scores)


augru = gru


def convert_from_f8(codes: tf.Tensor, metadata: int) -> tf.Tensor:
  return f8_ops.convert_from_f8((codes, metadata), tf.float32)


def convert_to_f8(x: tf.Tensor, metadata: int) -> tf.Tensor:
  return f8_ops.convert_to_f8(x, metadata).data


def f8_matmul(a: tf.Tensor, b: tf.Tensor, metadata: int) -> tf.Tensor:
  return f8_ops.f8_matmul((a, metadata), (b, metadata))


def ctc_beam_search(
  logits: tf.Tensor, lengths: tf.Tensor, **options: int
) -> Nest:
  return ctc.beam_search(logits, lengths, from_logits=True, **options)


def ctc_loss(
  logits: tf.Tensor,
  lengths: tf.Tensor,
  labels: tf.Tensor,
  sizes: tf.Tensor,
  blank_index: int,
) -> tf.Tensor:
  """Returns the mean loss. `sizes` are the lengths of the rows of `labels`."""
  return ctc.mean_loss(labels, logits, sizes, lengths, blank_index, True)


embedding_lookup = linear.embedding_lookup


def serialized_matmul(a: tf.Tensor, b: tf.Tensor, **options: Any) -> tf.Tensor:
  return linear.serialized_matmul(a, b, **options)


def group_norm(x: tf.Tensor, **options: Any) -> tf.Tensor:
  return normalization.group_norm(x, **options)


def layer_norm(x: tf.Tensor, **options: Any) -> tf.Tensor:
  return normalization.layer_norm(x, **options)


def _adam_directions(
  gradients: tf.Tensor,
  beta_1: float,
  beta_2: float,
  epsilon: float,
  amsgrad: bool = False,
) -> Iterator[tf.Tensor]:
  """Yields Adam's direction at each step, given a gradient for each."""
  moment_count = 3 if amsgrad else 2
  moments: Sequence[tf.Tensor] = [tf.zeros_like(gradients[0])] * moment_count
  betas = tf.constant(beta_1), tf.constant(beta_2)
  for step, gradient in enumerate(tf.unstack(gradients), start=1):
    coefficients = update_rules.moment_coefficients(
      *betas, epsilon, step, True, gradient.dtype
    )
    direction, *moments = update_rules.adam_direction(
      coefficients, gradient, *moments
    )
    yield direction


def adam(weight: tf.Tensor, learning_rate: float, **options: Any) -> tf.Tensor:
  """Returns the weight after a step of Adam for each gradient."""
  return weight - learning_rate * tf.add_n(list(_adam_directions(**options)))


def lamb(
  weight: tf.Tensor,
  learning_rate: float,
  weight_decay_rate: float = 0,
  **options: Any,
) -> tf.Tensor:
  """Returns the weight after a step of LAMB for each gradient."""
  for direction in _adam_directions(**options):
    direction += weight_decay_rate * weight
    ratio = update_rules.trust_ratio(weight, direction, None)
    weight -= learning_rate * ratio * direction
  return weight


def sgd(
  weight: tf.Tensor,
  gradients: tf.Tensor,
  learning_rate: float,
  momentum: float,
  nesterov: bool = False,
) -> tf.Tensor:
  """Returns the weight after a step of SGD with momentum for each gradient."""
  velocity = tf.zeros_like(weight)
  for gradient in tf.unstack(gradients):
    change, velocity = update_rules.momentum_step(
      -learning_rate * gradient, velocity, momentum, nesterov
    )
    weight += change
  return weight
