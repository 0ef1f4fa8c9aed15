"""An attention layer for padded sequences.

The class holds the arguments and weights of two operations, one for each kind
of input: `ops.attention.encoder_block` and `ops.attention.token_attention`.
"""

from __future__ import annotations

import functools
from typing import Any, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import Activation, Config, Initializer, Nest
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
    layer_norm_epsilon: What the norms add to the variance. BERT's is 1e-12.
    norm_first: Whether each norm comes before its branch, as in ViT, and not
      after the residual connection. Then O must be the number of features.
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
    "layer_norm_epsilon",
    "norm_first",
  )

  def __init__(
    self,
    output_layer_size: int,
    max_batch_size: int,
    use_scale: bool = False,
    num_attention_heads: int = 1,
    attention_head_size: int = 1,
    sequences_per_iter: int = 1,
    qkv_activation: Activation = None,
    attention_dropout_prob: float | None = None,
    output_activation: Activation = None,
    output_dropout_prob: float | None = None,
    layer_norm_output: bool = True,
    embedding_initializer: Initializer = "glorot_uniform",
    embedding_bias_initializer: Initializer = "zeros",
    output_initializer: Initializer = "glorot_uniform",
    output_bias_initializer: Initializer = "zeros",
    feed_forward_size: int | None = None,
    feed_forward_activation: Activation = "relu",
    residual: bool = True,
    layer_norm_epsilon: float = 1e-3,
    norm_first: bool = False,
    **kwargs: Any,
  ) -> None:
    # Half precision would round lengths that come as floats.
    super().__init__(**{**kwargs, "autocast": False})
    if sequences_per_iter > max_batch_size:
      raise ValueError(
        "max_batch_size must be greater than sequences_per_iter or equal to "
        f"it, but they are {max_batch_size} and {sequences_per_iter}."
      )
    # Setting a rate, below, passes it on to one of these.
    self._attention_dropout = dropout.Dropout(
      0.0, name="attention_dropout", autocast=False
    )
    self._output_dropout = dropout.Dropout(
      0.0, name="output_dropout", autocast=False
    )
    self.output_layer_size = checks.positive_integer(
      "output_layer_size", output_layer_size
    )
    self.max_batch_size = checks.positive_integer(
      "max_batch_size", max_batch_size
    )
    self.use_scale = use_scale
    self.num_attention_heads = checks.positive_integer(
      "num_attention_heads", num_attention_heads
    )
    self.attention_head_size = checks.positive_integer(
      "attention_head_size", attention_head_size
    )
    self.sequences_per_iter = checks.positive_integer(
      "sequences_per_iter", sequences_per_iter
    )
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
      checks.positive_integer("feed_forward_size", feed_forward_size)
    self.feed_forward_size = feed_forward_size
    self.feed_forward_activation = feed_forward_activation
    self.residual = residual
    self.layer_norm_epsilon = checks.not_negative(
      "layer_norm_epsilon", layer_norm_epsilon
    )
    self.norm_first = norm_first

  def __setattr__(self, name: str, value: Any) -> None:
    super().__setattr__(name, value)
    if name in _DROPOUTS:
      getattr(self, _DROPOUTS[name]).rate = 0.0 if value is None else value

  def __call__(self, inputs: Nest, *args: Any, **kwargs: Any) -> Nest:
    # Keras finds no shapes in a list that holds None.
    inputs = attention_inputs.as_tensors(inputs)
    return super().__call__(inputs, *args, **kwargs)

  def build(self, input_shape: Nest) -> None:
    """Makes the weights, for the kind of input that these shapes show."""
    shapes = attention_inputs.shapes_of(input_shape)
    self._check_shapes(shapes)
    self._takes_states = attention_inputs.are_hidden_states(shapes)
    dtypes.default_to_floatx(self)

    from_shape = shapes[0].as_list()
    to_shape = shapes[2].as_list() if len(shapes) > 2 else from_shape
    width = self.num_attention_heads * self.attention_head_size
    self.scale = None
    if self.use_scale:
      self.scale = self.add_weight(name="scale", shape=(1,), initializer="ones")
    # Checkpoints hold the names of the sublayers' attributes, and weights come
    # in the order in which those are set.
    if self._takes_states:
      self._build_attention(from_shape[2], to_shape[2], context_size=width)
    else:
      self._build_attention(1, 1, context_size=from_shape[1] * width)
    if self.feed_forward_size:
      self._build_feed_forward(self.feed_forward_size)
    self.built = True

  def _build_attention(
    self, from_features: int, to_features: int, context_size: int
  ) -> None:
    embedding = functools.partial(
      self._new_dense,
      units=self.num_attention_heads * self.attention_head_size,
      activation=self.qkv_activation,
      kernel_initializer=self.embedding_initializer,
      bias_initializer=self.embedding_bias_initializer,
    )
    self._q_layer = embedding("query_layer", from_features)
    self._k_layer = embedding("key_layer", to_features)
    self._v_layer = embedding("value_layer", to_features)
    self._output_layer = self._new_dense(
      "output_layer",
      context_size,
      units=self.output_layer_size,
      activation=self.output_activation,
      kernel_initializer=self.output_initializer,
      bias_initializer=self.output_bias_initializer,
    )
    self._build_sublayer(self._attention_dropout, [None, None])
    self._build_sublayer(self._output_dropout, [None, None])
    if self.layer_norm_output:
      self._output_layer_norm = self._new_norm("output_layer_norm")

  def _build_feed_forward(self, width: int) -> None:
    projection = functools.partial(
      self._new_dense,
      kernel_initializer=self.output_initializer,
      bias_initializer=self.output_bias_initializer,
    )
    size = self.output_layer_size
    self._expand_layer = projection(
      "expand_layer", size, units=width, activation=self.feed_forward_activation
    )
    self._contract_layer = projection(
      "contract_layer", width, units=size, activation=None
    )
    if self.layer_norm_output:
      self._feed_forward_norm = self._new_norm("feed_forward_norm")

  def _new_dense(
    self,
    name: str,
    features: int,
    units: int,
    activation: Activation,
    kernel_initializer: Initializer,
    bias_initializer: Initializer,
  ) -> dense.SerialDense:
    """Returns a built dense layer, from `features` to `units`."""
    # Keras 3's own Dense would give its kernel another path than Keras 2's.
    sublayer = dense.SerialDense(
      units,
      serialization_factor=1,
      serialization_dimension="kernel_rows",
      activation=activation,
      kernel_initializer=_independent_copy(kernel_initializer),
      bias_initializer=_independent_copy(bias_initializer),
      name=name,
      dtype=self.dtype_policy,
      trainable=self.trainable,
    )
    self._build_sublayer(sublayer, [None, features])
    return sublayer

  def _new_norm(self, name: str) -> normalization.LayerNormalization:
    """Returns a built layer norm for the output."""
    sublayer = normalization.LayerNormalization(
      epsilon=self.layer_norm_epsilon,
      name=name,
      dtype=self.dtype_policy,
      trainable=self.trainable,
    )
    self._build_sublayer(sublayer, [None, self.output_layer_size])
    return sublayer

  def call(
    self,
    inputs: Nest,
    training: bool | tf.Tensor | None = None,
    mask: Nest = None,
  ) -> Nest:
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
    inputs = tf.nest.flatten(attention_inputs.as_tensors(inputs))
    shapes = [tensor.shape for tensor in inputs]
    self._check_shapes(shapes)
    self._check_kind(attention_inputs.are_hidden_states(shapes))
    from_, to, q_mask = attention_inputs.parse(inputs, mask, self.compute_dtype)
    sublayers = self._attention_sublayers(training)
    if self._takes_states:
      return attention.encoder_block(
        sublayers,
        self._feed_forward_sublayers(),
        from_,
        to,
        q_mask,
        residual=self.residual,
        return_context=to is not None,
      )
    if any(m is not None and len(m.shape) == 2 for m in tf.nest.flatten(mask)):
      raise ValueError(
        "Token rows take no `mask`. Their lengths mark the padding."
      )
    assert to is not None  # Token rows come only as four or five inputs.
    return attention.token_attention(sublayers, from_, to, q_mask)

  def _attention_sublayers(
    self, training: bool | tf.Tensor | None
  ) -> attention.Attention:
    return attention.Attention(
      heads=self.num_attention_heads,
      head_size=self.attention_head_size,
      query=self._q_layer,
      key=self._k_layer,
      value=self._v_layer,
      scale=self.scale,
      context_dropout=functools.partial(
        self._attention_dropout, training=training
      ),
      output=self._output_layer,
      output_dropout=functools.partial(self._output_dropout, training=training),
      norm=self._output_layer_norm if self.layer_norm_output else None,
      norm_first=self.norm_first,
    )

  def _feed_forward_sublayers(self) -> attention.FeedForward | None:
    if not self.feed_forward_size:
      return None
    return attention.FeedForward(
      expand=self._expand_layer,
      contract=self._contract_layer,
      norm=self._feed_forward_norm if self.layer_norm_output else None,
    )

  def _check_kind(self, are_hidden_states: bool) -> None:
    """Refuses the kind of input that the layer was not built for."""
    if are_hidden_states != self._takes_states:
      kinds = {True: "hidden states", False: "token rows"}
      raise ValueError(
        f"{self.name} was built for {kinds[self._takes_states]}, but these are "
        f"{kinds[are_hidden_states]}. Use another layer for them."
      )

  def _check_shapes(self, shapes: Sequence[tf.TensorShape]) -> None:
    """Refuses shapes that fit neither one another nor the arguments."""
    attention_inputs.check_shapes(shapes, self.num_attention_heads)
    if not attention_inputs.are_hidden_states(shapes):
      for name in ("feed_forward_size", "norm_first"):
        if getattr(self, name):
          raise ValueError(
            f"`{name}` needs hidden states, [rows, tokens, features], but the "
            f"sequences are {shapes[0]}."
          )
    elif self.norm_first and shapes[0][2] != self.output_layer_size:
      raise ValueError(
        "With `norm_first`, `output_layer_size` must be the input's "
        f"{shapes[0][2]} features, but it is {self.output_layer_size}."
      )
    elif self.residual and shapes[0][2] != self.output_layer_size:
      raise ValueError(
        f"The input's {shapes[0][2]} features cannot be added to an output of "
        f"{self.output_layer_size}. Make `output_layer_size` {shapes[0][2]}, "
        "or pass `residual=False`."
      )

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    """Returns the real tokens of hidden states. A context gets no mask."""
    inputs = tf.nest.flatten(inputs)
    mask = tf.nest.flatten(mask)[0]
    if len(inputs[0].shape) != 3:
      return None
    if len(inputs) > 1:
      mask = layer.within_lengths(inputs[0], inputs[1], mask)
    return mask if len(inputs) <= 2 else [mask, None]

  def compute_output_shape(self, input_shape: Nest) -> Nest:
    shapes = attention_inputs.shapes_of(input_shape)
    rows, tokens, *features = shapes[0]
    leading = (rows, tokens) if features else (rows,)
    output = layer.shape(*leading, self.output_layer_size)
    heads = (self.num_attention_heads, self.attention_head_size)
    context = layer.shape(rows, tokens, *heads)
    return output if len(shapes) <= 2 else (output, context)

  def get_config(self) -> Config:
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
      "layer_norm_epsilon",
      "norm_first",
      feed_forward_activation=serialization.activation_config(
        self.feed_forward_activation
      ),
      qkv_activation=serialization.activation_config(self.qkv_activation),
      output_activation=serialization.activation_config(self.output_activation),
    )


def _independent_copy(initializer: Initializer) -> Initializer:
  """Copies a stock initializer, since on Keras 3 one repeats its values."""
  is_stock = type(initializer).__module__.startswith(("keras.", "tf_keras."))
  if is_stock and isinstance(initializer, keras.initializers.Initializer):
    return type(initializer).from_config(initializer.get_config())
  return initializer
