"""Attention from N padded sequences of F tokens to N of S tokens.

There are H heads of size D. Poplar has no attention operation, so an IPU runs
the portable kernels too. It is short of memory, so there they stay in half
precision, and it needs fixed sizes, so there they do not skip padding.
"""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends.poplar import device
from ipu_tensorflow_addons.backends.portable import attention as portable
from ipu_tensorflow_addons.backends.portable import (
  encoder_block as portable_block,
)
from ipu_tensorflow_addons.backends.portable import tensors
from ipu_tensorflow_addons.backends.portable import (
  token_attention as portable_tokens,
)
from ipu_tensorflow_addons.backends.transformer_parts import (
  Attention,
  FeedForward,
  Sequences,
)
from ipu_tensorflow_addons.ops import indices


def padded_attention(
  queries: tf.Tensor,
  keys: tf.Tensor,
  values: tf.Tensor,
  query_lengths: tf.Tensor,
  key_lengths: tf.Tensor,
  heads: int,
  scale: tf.Tensor | None = None,
  head_mask: tf.Tensor | None = None,
) -> tf.Tensor:
  """Returns the context of dot-product attention, `[N, F, H, D]`.

  Padding is zeroed and not masked: a padded key scores 0 and takes its share
  of the softmax.

  Args:
    queries: `[N, F, H * D]`.
    keys: `[N, S, H * D]`.
    values: `[N, S, H * D]`.
    query_lengths: `[N]` or `[N, 1]`, how many queries of each row are valid.
    key_lengths: Likewise for the keys and values.
    heads: H.
    scale: `[1]`, which multiplies the scores.
    head_mask: `[N, H]`. A head that is false gives zeros.
  """
  return portable.padded_attention(
    queries,
    keys,
    values,
    _as_vector(query_lengths),
    _as_vector(key_lengths),
    heads,
    scale,
    head_mask,
    widen=not device.tracing_for_ipu(),
  )


def token_attention(
  layers: Attention,
  from_: Sequences,
  to: Sequences,
  head_mask: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
  """Applies `padded_attention` to projections of tokens that are one number.

  Args:
    layers: The projections and what follows them.
    from_: Token rows `[N, F]`, with their lengths.
    to: Token rows `[N, S]`, with their lengths.
    head_mask: `[N, H]`. A head that is false gives zeros.

  Returns:
    The projection of each row's whole context, `[N, O]`, and the context.
  """
  return portable_tokens.token_attention(
    layers,
    Sequences(from_.values, _as_vector(from_.lengths)),
    Sequences(to.values, _as_vector(to.lengths)),
    head_mask,
    widen=not device.tracing_for_ipu(),
  )


def encoder_block(
  layers: Attention,
  feed_forward: FeedForward | None,
  from_: Sequences,
  to: Sequences | None = None,
  head_mask: tf.Tensor | None = None,
  residual: bool = True,
  return_context: bool = False,
) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
  """Applies a transformer's encoder block, in which padding has no effect.

  Args:
    layers: The attention's projections and what follows them.
    feed_forward: The dense layers that come next, if any.
    from_: Hidden states `[N, F, features]`.
    to: Hidden states `[N, S, features]`. By default, `from_` attends to itself.
    head_mask: `[N, H]`. A head that is false gives zeros.
    residual: Whether each of the two parts adds its input to its output.
    return_context: Whether to return the context too, `[N, F, H, D]`.

  Returns:
    The output, `[N, F, O]` with zeros for padding, or that and the context.
  """
  sides = [from_] if to is None else [from_, to]
  is_for_ipu = device.tracing_for_ipu()
  return portable_block.encoder_block(
    layers,
    feed_forward,
    [side.values for side in sides],
    [_real_tokens(side) for side in sides],
    head_mask,
    residual=residual,
    return_context=return_context,
    widen=not is_for_ipu,
    fixed_sizes=is_for_ipu,
  )


def _real_tokens(sequences: Sequences) -> tf.Tensor | None:
  """Returns the tokens that both the lengths and the mask allow, or None."""
  states, lengths, mask = sequences
  if mask is not None:
    mask = tf.cast(mask, tf.bool)
    if not mask.shape.is_compatible_with(states.shape[:2]):
      raise ValueError(
        f"The mask must be [rows, tokens], which is {states.shape[:2]}, but it "
        f"is {mask.shape}."
      )
  if lengths is None:
    return mask
  within = tf.sequence_mask(_as_vector(lengths), tensors.shape_of(states)[1])
  return within if mask is None else within & mask


def _as_vector(lengths: tf.Tensor) -> tf.Tensor:
  return tf.reshape(indices.to_int32(lengths), [-1])
