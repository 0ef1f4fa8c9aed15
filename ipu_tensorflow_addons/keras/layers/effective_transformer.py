"""An attention layer for padded sequences of scalar tokens."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.compat import layer, serialization
from ipu_tensorflow_addons.keras.layers import dense, dropout, normalization
from ipu_tensorflow_addons.ops import attention, checks


@serialization.register
class EffectiveTransformer(layer.Layer):
  """Multi-head attention from one batch of padded sequences to another.

  Each token is one number. It is projected to a query, or to a key and a
  value, for H heads of size D. Padding, on the right, gives zeros in their
  place. Scores are not divided by `sqrt(D)`, and padded keys keep their share
  of the softmax. Each row's whole context is then projected to O outputs.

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
    embedding_initializer: For the query, key and value kernels, `[1, H * D]`.
    embedding_bias_initializer: For their biases, `[H * D]`.
    output_initializer: For the output kernel, `[F * H * D, O]`.
    output_bias_initializer: For its bias, `[O]`.
    **kwargs: Keras's base arguments.
  """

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
    **kwargs: Any,
  ) -> None:
    super().__init__(**kwargs)
    if sequences_per_iter > max_batch_size:
      raise ValueError(
        "max_batch_size must be greater than sequences_per_iter or equal to "
        f"it, but they are {max_batch_size} and {sequences_per_iter}."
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
    self._add_sublayers()

  def _add_sublayers(self) -> None:
    # Checkpoints hold these attributes' names, and weights come in this order.
    policy = self.dtype_policy
    # Keras 3's own Dense would give its kernel another path than Keras 2's.
    whole_dense = functools.partial(
      dense.SerialDense,
      serialization_factor=1,
      serialization_dimension="kernel_rows",
    )
    self._q_layer, self._k_layer, self._v_layer = (
      whole_dense(
        self.num_attention_heads * self.attention_head_size,
        activation=self.qkv_activation,
        kernel_initializer=self.embedding_initializer,
        bias_initializer=self.embedding_bias_initializer,
        dtype=policy,
        name=name,
      )
      for name in ("query_layer", "key_layer", "value_layer")
    )
    self._output_layer = whole_dense(
      self.output_layer_size,
      activation=self.output_activation,
      kernel_initializer=self.output_initializer,
      bias_initializer=self.output_bias_initializer,
      dtype=policy,
      name="output_layer",
    )
    self._attention_dropout, self._output_dropout = (
      dropout.Dropout(rate or 0.0, dtype=policy, name=name)
      for rate, name in (
        (self.attention_dropout_prob, "attention_dropout"),
        (self.output_dropout_prob, "output_dropout"),
      )
    )
    if self.layer_norm_output:
      self._output_layer_norm = normalization.LayerNormalization(
        dtype=policy, name="output_layer_norm"
      )

  def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    # Keras finds no shapes in a list that holds None.
    return super().__call__(_present(inputs), *args, **kwargs)

  def build(self, input_shape: Sequence[Any]) -> None:
    self._check_shapes(input_shape)
    width = input_shape[0][1]
    self.scale = None
    if self.use_scale:
      self.scale = self.add_weight(name="scale", shape=(1,), initializer="ones")
    for projection in (self._q_layer, self._k_layer, self._v_layer):
      self._build_sublayer(projection, [None, None, 1])
    self._build_sublayer(
      self._output_layer, [None, width * self._q_layer.units]
    )
    for sublayer in (self._attention_dropout, self._output_dropout):
      sublayer.build(None)
    if self.layer_norm_output:
      self._build_sublayer(
        self._output_layer_norm, [None, self.output_layer_size]
      )
    self.built = True

  def call(
    self, inputs: Sequence[tf.Tensor], training: Any = True
  ) -> tuple[tf.Tensor, tf.Tensor]:
    """Attends from N sequences of width F to N sequences of width S.

    Args:
      inputs: `[from_sequences, from_lengths, to_sequences, to_lengths]`, of
        shapes `[N, F]`, `[N, 1]`, `[N, S]` and `[N, 1]`. A fifth entry may be
        `q_mask`, `[N, H]`, which zeroes the context of heads that are false.
      training: Whether to apply dropout. Unlike in most layers, the default is
        to do so.

    Returns:
      The output, `[N, O]`, and the context, `[N, F, H, D]`.
    """
    inputs = _present(inputs)
    self._check_shapes([tensor.shape for tensor in inputs])
    from_sequences, from_lengths, to_sequences, to_lengths, *q_mask = inputs
    if from_sequences.dtype != to_sequences.dtype:
      raise ValueError(
        "from_sequences and to_sequences must be equal types, but they are "
        f"{from_sequences.dtype.name} and {to_sequences.dtype.name}."
      )
    from_tokens = tf.cast(from_sequences, self.compute_dtype)[..., None]
    to_tokens = tf.cast(to_sequences, self.compute_dtype)[..., None]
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

  def _check_shapes(self, input_shapes: Sequence[Any]) -> None:
    if len(input_shapes) not in (4, 5):
      raise _wrong_input_count(len(input_shapes))
    from_, from_lengths, to, to_lengths, *q_mask = map(
      tf.TensorShape, input_shapes
    )
    sequences = f"from_sequences is {from_} and to_sequences is {to}"
    if from_.rank != to.rank:
      raise ValueError(f"The sequences must be equal rank, but {sequences}.")
    if from_.rank != 2 or from_[1] is None:
      raise ValueError(
        "The sequences must be [rows, tokens], with one number for each token "
        f"and a known width for from_sequences, but {sequences}."
      )
    if checks.sizes_differ(from_[0], to[0]):
      raise ValueError(
        "from_sequences and to_sequences must contain an equal number of "
        f"sequences, but {sequences}."
      )
    rows = from_[0]
    if not from_lengths.is_compatible_with(to_lengths) or not all(
      lengths.is_compatible_with([rows, 1])
      or lengths.is_compatible_with([rows])
      for lengths in (from_lengths, to_lengths)
    ):
      raise ValueError(
        "from_lengths and to_lengths must have lengths equal to the number of "
        f"sequences provided, {rows}, and one shape, but they are "
        f"{from_lengths} and {to_lengths}."
      )
    mask_shape = (rows, self.num_attention_heads)
    if q_mask and not q_mask[0].is_compatible_with(mask_shape):
      raise ValueError(f"q_mask must have shape {mask_shape}, not {q_mask[0]}.")

  def compute_output_shape(self, input_shape: Sequence[Any]) -> Any:
    rows, width = input_shape[0]
    heads = (self.num_attention_heads, self.attention_head_size)
    return layer.shape(rows, self.output_layer_size), layer.shape(
      rows, width, *heads
    )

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
      qkv_activation=serialization.activation_config(self.qkv_activation),
      output_activation=serialization.activation_config(self.output_activation),
    )


def _present(inputs: Any) -> Sequence[tf.Tensor]:
  if not isinstance(inputs, (list, tuple)):
    raise _wrong_input_count(1)
  return inputs[:4] if len(inputs) == 5 and inputs[4] is None else inputs


def _wrong_input_count(count: int) -> ValueError:
  return ValueError(
    "EffectiveTransformer takes a list of four or five inputs (from_sequences, "
    f"from_lengths, to_sequences, to_lengths and q_mask), but got {count}."
  )
