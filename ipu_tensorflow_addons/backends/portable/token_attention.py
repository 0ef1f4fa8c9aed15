"""`EffectiveTransformer` on token rows, in which each token is one number."""

from __future__ import annotations

import tensorflow as tf

from ipu_tensorflow_addons.backends import transformer_parts as parts
from ipu_tensorflow_addons.backends.portable import attention


def token_attention(
  layers: parts.Attention,
  from_: parts.Sequences,
  to: parts.Sequences,
  head_mask: tf.Tensor | None,
  widen: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
  """Computes `ops.attention.token_attention`, given lengths `[N]`."""
  # Zeroing only the projections would let NaN into the kernels' gradients.
  from_tokens = attention.zero_padding(from_.values, from_.lengths)[..., None]
  to_tokens = attention.zero_padding(to.values, to.lengths)[..., None]
  context = attention.padded_attention(
    layers.query(from_tokens),
    layers.key(to_tokens),
    layers.value(to_tokens),
    from_.lengths,
    to.lengths,
    layers.heads,
    layers.scale,
    head_mask,
    widen,
  )
  context = layers.context_dropout(context)
  whole_contexts = tf.reshape(context, [-1, context.shape[1:].num_elements()])
  output = layers.output_dropout(layers.output(whole_contexts))
  if layers.norm is not None:
    output = layers.norm(output)
  return output, context
