"""Computes `EffectiveTransformer` one sequence and one head at a time."""

from __future__ import annotations

import functools
from typing import Callable, Sequence

import numpy as np

from ipu_tensorflow_addons.testing.reference import normalization

_Activation = Callable[[np.ndarray], np.ndarray]


def effective_transformer(
  inputs: Sequence[np.ndarray],
  weights: Sequence[np.ndarray],
  heads: int,
  qkv_activation: _Activation = np.asarray,
  output_activation: _Activation = np.asarray,
) -> tuple[np.ndarray, np.ndarray]:
  """Returns the outputs and the context for rows of tokens.

  The number of weights tells whether the layer has a scale and a layer norm.
  """
  from_sequences, from_lengths, to_sequences, to_lengths, *q_mask = inputs
  weights = [np.asarray(weight, np.float64) for weight in weights]
  scale = weights.pop(0) if len(weights) % 2 else 1.0
  wq, bq, wk, bk, wv, bv, wo, bo, *norm = weights

  def project(
    tokens: np.ndarray, length: np.ndarray, kernel: np.ndarray, bias: np.ndarray
  ) -> np.ndarray:
    features = qkv_activation(tokens[:, None] @ kernel + bias)
    features[length.item() :] = 0
    return features.reshape(len(tokens), heads, -1)

  context = np.zeros((*from_sequences.shape, heads, len(bq) // heads))
  for row in range(len(context)):
    q = project(from_sequences[row], from_lengths[row], wq, bq)
    k = project(to_sequences[row], to_lengths[row], wk, bk)
    v = project(to_sequences[row], to_lengths[row], wv, bv)
    for head in range(heads):
      if q_mask and not q_mask[0][row, head]:
        continue
      scores = q[:, head] @ k[:, head].T * scale
      exponentials = np.exp(scores - scores.max(1, keepdims=True))
      context[row, :, head] = (
        exponentials / exponentials.sum(1, keepdims=True) @ v[:, head]
      )

  output = output_activation(context.reshape(len(context), -1) @ wo + bo)
  if norm:
    output = normalization.layer_norm(output, *norm[:2])
  return output, context


def encoder_block(
  states: np.ndarray,
  weights: Sequence[np.ndarray],
  heads: int,
  others: np.ndarray | None = None,
  epsilon: float = 1e-3,
  norm_first: bool = False,
) -> np.ndarray:
  """Runs one sequence, `[T, F]` with no padding, through an encoder block.

  It attends to `others` if they are given, and otherwise to itself.
  """
  wide = [np.asarray(weight, np.float64) for weight in weights]
  wq, bq, wk, bk, wv, bv, wo, bo, g1, b1, we, be, wc, bc, g2, b2 = wide
  norm = functools.partial(normalization.layer_norm, epsilon=epsilon)
  queries = norm(states, g1, b1) if norm_first else states
  others = queries if others is None else others
  projected = (queries @ wq + bq, others @ wk + bk, others @ wv + bv)
  context = []
  for q, k, v in zip(*(np.split(x, heads, axis=1) for x in projected)):
    scores = q @ k.T / np.sqrt(q.shape[1])
    exponentials = np.exp(
      scores - scores.max(1, keepdims=True, initial=-np.inf)
    )
    context.append(exponentials / exponentials.sum(1, keepdims=True) @ v)
  x = states + np.hstack(context) @ wo + bo
  if norm_first:
    return x + np.maximum(norm(x, g2, b2) @ we + be, 0) @ wc + bc
  x = norm(x, g1, b1)
  return norm(x + np.maximum(x @ we + be, 0) @ wc + bc, g2, b2)
