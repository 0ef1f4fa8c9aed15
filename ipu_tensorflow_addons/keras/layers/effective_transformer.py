"""An attention layer for padded sequences."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import dtypes, layer, serialization
from ipu_tensorflow_addons.keras.layers import (
  attention_inputs,
  dense,
  dropout,
  normalization,
  pipelines,
)
from ipu_tensorflow_addons.ops import attention, checks

# The sublayer that applies each rate of dropout.
_DROPOUTS = {
  "attention_dropout_prob": "_attention_dropout",
  "output_dropout_prob": "_output_dropout",
}


@serialization.register
class EffectiveTransformer(pipelines.CheckedLayer):
  """Multi-head attention from one batch of padded sequences to another.

  On **hidden states**, `[batch, tokens, features]`, it is a transformer's
  encoder block: attention with H heads of size D and scores divided by
  `sqrt(D)`, a residual connection and a layer norm. With `feed_forward_size`,
  two dense layers follow, with their own connection and norm. Lengths or a
  Keras mask mark the padding, which has no effect on the result, is skipped by
  the dense parts, and comes out as zeros.

  >>> block = EffectiveTransformer(
  ...   8, 2, num_attention_heads=2, attention_head_size=4, feed_forward_size=32
  ... )
  >>> tuple(block([tf.ones([2, 10, 8]), [3, 10]]).shape)
  (2, 10, 8)

  On **token rows**, `[batch, tokens]`, each token is one number, which is
  projected to a query, or to a key and a value. Padding, on the right, gives
  zeros in their place. Scores are not divided by `sqrt(D)`, and padded keys
  keep their share of the softmax. Each row's whole context is then projected to
  O outputs.

  >>> layer = EffectiveTransformer(8, 2, num_attention_heads=3)
  >>> tokens = tf.constant([[0.5, 0.1, 0.0, 0.0], [0.2, 0.4, 0.9, 0.3]])
  >>> lengths = tf.constant([[2], [4]])
  >>> output, context = layer([tokens, lengths, tokens, lengths])
  >>> tuple(output.shape), tuple(context.shape)
  ((2, 8), (2, 4, 3, 1))

  Args:
    output_layer_size: The size of the output, O.
    max_batch_size: At least `sequences_per_iter`. Neither affects the results.
    use_scale: Whether a learned `scale` multiplies the scores.
    num_attention_heads: The number of heads, H.
    attention_head_size: The size of each head, D.
    sequences_per_iter: See `max_batch_size`.
    qkv_activation: Applied to the queries, keys and values.
    attention_dropout_prob: The rate of dropout on the context.
    output_activation: Applied to the output projection.
    output_dropout_prob: The rate of dropout after that.
    layer_norm_output: Whether layer normalization comes last.
    embedding_initializer: For the query, key and value kernels,
      `[features, H * D]`. Token rows have one feature.
    embedding_bias_initializer: For their biases, `[H * D]`.
    output_initializer: For the output kernel, `[H * D, O]`, or for token rows
      `[F * H * D, O]`, and for the feed-forward kernels.
    output_bias_initializer: For their biases.
    feed_forward_size: The width between the two dense layers, if there are to
      be any. Their weights come last. Only for hidden states.
    feed_forward_activation: Applied between them.
    residual: Whether hidden states have residual connections, for which O must
      be the number of features.
    **kwargs: Keras's base arguments.
  """

  _FIXED_BY_BUILD = (
    "output_layer_size",
    "use_scale",
    "num_attention_heads",
    "attention_head_size",
    "qkv_activation",
    "output_activation",
    "layer_norm_output",
    "feed_forward_size",
    "feed_forward_activation",
  )

  def __init__(
    self,
    output_layer_size: int,
    max_batch_size: int,
    use_scale: bool = False,
    num_attention_heads: int = 1,
    attention_head_size: int = 1,
    sequences_per_iter: int = 1,
    qkv_activation: Any = None,
    attention_dropout_prob: float | None = None,
    output_activation: Any = None,
    output_dropout_prob: float | None = None,
    layer_norm_output: bool = True,
    embedding_initializer: Any = "glorot_uniform",
    embedding_bias_initializer: Any = "zeros",
    output_initializer: Any = "glorot_uniform",
    output_bias_initializer: Any = "zeros",
    feed_forward_size: int | None = None,
    feed_forward_activation: Any = "relu",
    residual: bool = True,
    **kwargs: Any,
  ) -> None:
    # Half precision would round lengths that come as floats.
    super().__init__(**{**kwargs, "autocast": False})
    if sequences_per_iter > max_batch_size:
      raise ValueError(
        "max_batch_size must be greater than sequences_per_iter or equal to "
        f"it, but they are {max_batch_size} and {sequences_per_iter}."
      )
    self._attention_dropout, self._output_dropout = (
      dropout.Dropout(0.0, name=name, autocast=False)
      for name in ("attention_dropout", "output_dropout")
    )
    count = checks.positive_integer
    self.output_layer_size = count("output_layer_size", output_layer_size)
    self.max_batch_size = count("max_batch_size", max_batch_size)
    self.use_scale = use_scale
    self.num_attention_heads = count("num_attention_heads", num_attention_heads)
    self.attention_head_size = count("attention_head_size", attention_head_size)
    self.sequences_per_iter = count("sequences_per_iter", sequences_per_iter)
    self.qkv_activation = qkv_activation
    self.attention_dropout_prob = attention_dropout_prob
    self.output_activation = output_activation
    self.output_dropout_prob = output_dropout_prob
    self.layer_norm_output = layer_norm_output
    self.embedding_initializer = embedding_initializer
    self.embedding_bias_initializer = embedding_bias_initializer
    self.output_initializer = output_initializer
    self.output_bias_initializer = output_bias_initializer
    if feed_forward_size is not None:
      count("feed_forward_size", feed_forward_size)
    self.feed_forward_size = feed_forward_size
    self.feed_forward_activation = feed_forward_activation
    self.residual = residual

  def __setattr__(self, name: str, value: Any) -> None:
    super().__setattr__(name, value)
    if name in _DROPOUTS:
      getattr(self, _DROPOUTS[name]).rate = 0.0 if value is None else value

  def _add_sublayers(self) -> None:
    # Checkpoints hold these attributes' names, and weights come in this order.
    shared = {"dtype": self.dtype_policy, "trainable": self.trainable}
    norm = functools.partial(normalization.LayerNormalization, **shared)

    def projection(name: str, units: int, activation: Any, *starts: Any) -> Any:
      kernel_initializer, bias_initializer = map(_independent, starts)
      # Keras 3's own Dense would give its kernel another path than Keras 2's.
      return dense.SerialDense(
        units,
        serialization_factor=1,
        serialization_dimension="kernel_rows",
        activation=activation,
        kernel_initializer=kernel_initializer,
        bias_initializer=bias_initializer,
        name=name,
        **shared,
      )

    width = self.num_attention_heads * self.attention_head_size
    starts = self.embedding_initializer, self.embedding_bias_initializer
    self._q_layer, self._k_layer, self._v_layer = (
      projection(name, width, self.qkv_activation, *starts)
      for name in ("query_layer", "key_layer", "value_layer")
    )
    size = self.output_layer_size
    starts = self.output_initializer, self.output_bias_initializer
    self._output_layer = projection(
      "output_layer", size, self.output_activation, *starts
    )
    if self.layer_norm_output:
      self._output_layer_norm = norm(name="output_layer_norm")
    if not self.feed_forward_size:
      return
    hidden, activation = self.feed_forward_size, self.feed_forward_activation
    self._expand_layer = projection("expand_layer", hidden, activation, *starts)
    self._contract_layer = projection("contract_layer", size, None, *starts)
    if self.layer_norm_output:
      self._feed_forward_norm = norm(name="feed_forward_norm")

  def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    # Keras finds no shapes in a list that holds None.
    return super().__call__(attention_inputs.present(inputs), *args, **kwargs)

  def build(self, input_shape: Any) -> None:
    shapes = attention_inputs.shapes_of(input_shape)
    self._check_shapes(shapes)
    self._takes_states = attention_inputs.are_hidden_states(shapes)
    from_, to = shapes[0].as_list(), shapes[:4:2][-1].as_list()
    dtypes.default_to_floatx(self)
    self._add_sublayers()
    self.scale = None
    if self.use_scale:
      self.scale = self.add_weight(name="scale", shape=(1,), initializer="ones")
    if self._takes_states:
      from_size, to_size, context_size = from_[2], to[2], self._q_layer.units
    else:
      from_size, to_size, context_size = 1, 1, from_[1] * self._q_layer.units
    size = self.output_layer_size
    for name, features in {
      "_q_layer": from_size,
      "_k_layer": to_size,
      "_v_layer": to_size,
      "_output_layer": context_size,
      "_attention_dropout": None,
      "_output_dropout": None,
      "_output_layer_norm": size,
      "_expand_layer": size,
      "_contract_layer": self.feed_forward_size,
      "_feed_forward_norm": size,
    }.items():
      if hasattr(self, name):
        self._build_sublayer(getattr(self, name), [None, features])
    self.built = True

  def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    """Attends from N sequences of F tokens to N sequences of S tokens.

    Args:
      inputs: Hidden states, `[N, F, features]`, alone or in a list with their
        lengths, to attend to themselves. Or `[from_sequences, from_lengths,
        to_sequences, to_lengths]`, where the sequences are hidden states, or
        token rows `[N, F]` and `[N, S]`. Lengths are `[N]` or `[N, 1]`. A fifth
        entry may be `q_mask`, `[N, H]`, which zeroes the context of heads that
        are false.
      training: Whether to apply dropout. By default, only `fit` does.
      mask: For hidden states, `[N, F]`. Padding may be anywhere in a row.

    Returns:
      The output: `[N, F, O]` for hidden states, and `[N, O]` for token rows.
      Given four or five inputs, a pair of that and the context, `[N, F, H, D]`.
    """
    inputs = tf.nest.flatten(attention_inputs.present(inputs))
    shapes = [tensor.shape for tensor in inputs]
    self._check_shapes(shapes)
    if attention_inputs.are_hidden_states(shapes) != self._takes_states:
      kinds = ("token rows", "hidden states")
      raise ValueError(
        f"{self.name} was built for {kinds[self._takes_states]}, but these are "
        f"{kinds[not self._takes_states]}. Use another layer for them."
      )
    attention_inputs.check_dtypes(inputs)
    if self._takes_states:
      return self._encode(inputs, tf.nest.flatten(mask), training)
    if any(m is not None and len(m.shape) == 2 for m in tf.nest.flatten(mask)):
      raise ValueError(
        "Token rows take no `mask`. Their lengths mark the padding."
      )
    return self._attend_to_token_rows(inputs, training)

  def _attend_to_token_rows(
    self, inputs: Sequence[tf.Tensor], training: Any
  ) -> tuple[tf.Tensor, tf.Tensor]:
    from_sequences, from_lengths, to_sequences, to_lengths, *q_mask = inputs
    dtype = self.compute_dtype
    from_tokens = attention_inputs.tokens(from_sequences, from_lengths, dtype)
    to_tokens = attention_inputs.tokens(to_sequences, to_lengths, dtype)
    context = attention.padded_attention(
      self._q_layer(from_tokens),
      self._k_layer(to_tokens),
      self._v_layer(to_tokens),
      from_lengths,
      to_lengths,
      self.num_attention_heads,
      self.scale,
      *q_mask,
    )
    context = self._attention_dropout(context, training=training)
    rows = tf.reshape(context, [-1, context.shape[1:].num_elements()])
    output = self._output_dropout(self._output_layer(rows), training=training)
    if self.layer_norm_output:
      output = self._output_layer_norm(output)
    return output, context

  def _encode(
    self, inputs: Sequence[tf.Tensor], masks: Sequence[Any], training: Any
  ) -> Any:
    layouts = attention_inputs.layouts(inputs, masks)
    packed = [
      layout.pack(tf.cast(states, self.compute_dtype))
      for layout, states in zip(layouts, inputs[::2])
    ]
    from_, to = layouts[0], layouts[-1]
    heads, head_size = self.num_attention_heads, self.attention_head_size
    queries = self._q_layer(packed[0]) * head_size**-0.5
    if self.use_scale:
      queries *= tf.cast(self.scale, queries.dtype)
    keys, values = self._k_layer(packed[-1]), self._v_layer(packed[-1])
    context = attention.packed_attention(
      queries, keys, values, from_, to, heads
    )
    for q_mask in inputs[4:]:
      kept = tf.repeat(tf.cast(q_mask, context.dtype), head_size, axis=1)
      every_token = tf.ones_like(inputs[0][..., :1], context.dtype)
      context *= from_.pack(every_token * kept[:, None])
    context = self._attention_dropout(context, training=training)

    def joined(rows: tf.Tensor, branch: tf.Tensor, norm: str) -> tf.Tensor:
      branch = self._output_dropout(branch, training=training)
      rows = rows + branch if self.residual else branch
      return getattr(self, norm)(rows) if self.layer_norm_output else rows

    rows = joined(packed[0], self._output_layer(context), "_output_layer_norm")
    if self.feed_forward_size:
      branch = self._contract_layer(self._expand_layer(rows))
      rows = joined(rows, branch, "_feed_forward_norm")
    if len(inputs) <= 2:
      return from_.unpack(rows)
    by_head = tf.split(from_.unpack(context), heads, axis=2)
    return from_.unpack(rows), tf.stack(by_head, axis=2)

  def _check_shapes(self, shapes: Sequence[tf.TensorShape]) -> None:
    attention_inputs.check(shapes, self.num_attention_heads)
    if not attention_inputs.are_hidden_states(shapes):
      if self.feed_forward_size:
        raise ValueError(
          "`feed_forward_size` needs hidden states, [rows, tokens, features], "
          f"but the sequences are {shapes[0]}."
        )
    elif self.residual and shapes[0][2] != self.output_layer_size:
      raise ValueError(
        f"The input's {shapes[0][2]} features cannot be added to an output of "
        f"{self.output_layer_size}. Make `output_layer_size` {shapes[0][2]}, "
        "or pass `residual=False`."
      )

  def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
    inputs, mask = tf.nest.flatten(inputs), tf.nest.flatten(mask)[0]
    if len(inputs[0].shape) != 3:
      return None
    if len(inputs) > 1:
      mask = layer.within_lengths(inputs[0], inputs[1], mask)
    return mask if len(inputs) <= 2 else [mask, None]

  def compute_output_shape(self, input_shape: Any) -> Any:
    shapes = attention_inputs.shapes_of(input_shape)
    rows, tokens, *features = shapes[0]
    leading = (rows, tokens) if features else (rows,)
    output = layer.shape(*leading, self.output_layer_size)
    heads = (self.num_attention_heads, self.attention_head_size)
    context = layer.shape(rows, tokens, *heads)
    return output if len(shapes) <= 2 else (output, context)

  def get_config(self) -> dict[str, Any]:
    return self._config(
      "output_layer_size",
      "max_batch_size",
      "use_scale",
      "num_attention_heads",
      "attention_head_size",
      "sequences_per_iter",
      "attention_dropout_prob",
      "output_dropout_prob",
      "layer_norm_output",
      "embedding_initializer",
      "embedding_bias_initializer",
      "output_initializer",
      "output_bias_initializer",
      "feed_forward_size",
      "residual",
      feed_forward_activation=serialization.activation_config(
        self.feed_forward_activation
      ),
      qkv_activation=serialization.activation_config(self.qkv_activation),
      output_activation=serialization.activation_config(self.output_activation),
    )


def _independent(initializer: Any) -> Any:
  """Copies a stock initializer, which on Keras 3 repeats its values."""
  if isinstance(initializer, keras.initializers.Initializer) and type(
    initializer
  ).__module__.startswith("keras."):
    return type(initializer).from_config(initializer.get_config())
  return initializer
