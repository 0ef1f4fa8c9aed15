"""What a transformer layer hands to the functions that compute it."""

from __future__ import annotations

import dataclasses
from typing import Callable, NamedTuple

import tensorflow as tf

# A function of rows `[..., features]`, which holds its own weights.
Sublayer = Callable[[tf.Tensor], tf.Tensor]


class Sequences(NamedTuple):
  """A batch of N padded sequences, of T tokens each.

  Attributes:
    values: Hidden states `[N, T, features]`, or token rows `[N, T]`.
    lengths: `[N]` or `[N, 1]`, how many tokens of each are real.
    mask: `[N, T]`, true for real tokens. Only hidden states may have one.
  """

  values: tf.Tensor
  lengths: tf.Tensor | None = None
  mask: tf.Tensor | None = None


@dataclasses.dataclass(frozen=True)
class Attention:
  """Attention with H heads of size D, and the projection of its context.

  Attributes:
    heads: H.
    head_size: D.
    query: Projects tokens to `H * D`, as do `key` and `value`.
    scale: `[1]`, which multiplies the scores, or None.
    context_dropout: Applied to the context.
    output: Projects the context to the output.
    output_dropout: Applied to the output, and to that of a `FeedForward`.
    norm: A layer norm that comes last, or None.
    norm_first: Whether that norm, and a `FeedForward`'s, come first instead.
  """

  heads: int
  head_size: int
  query: Sublayer
  key: Sublayer
  value: Sublayer
  scale: tf.Tensor | None
  context_dropout: Sublayer
  output: Sublayer
  output_dropout: Sublayer
  norm: Sublayer | None
  norm_first: bool = False


@dataclasses.dataclass(frozen=True)
class FeedForward:
  """The two dense layers after attention, and their layer norm or None."""

  expand: Sublayer
  contract: Sublayer
  norm: Sublayer | None
