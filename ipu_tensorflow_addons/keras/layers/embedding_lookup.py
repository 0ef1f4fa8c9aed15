"""The embedding layer."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import (
  Config,
  Constraint,
  Initializer,
  Nest,
  Regularizer,
  ShapeLike,
)
from ipu_tensorflow_addons.compat import dtypes, id_inputs, layer, serialization
from ipu_tensorflow_addons.keras.layers import ipu_layer
from ipu_tensorflow_addons.ops import checks, linear


@serialization.register
class Embedding(ipu_layer.IPULayer):
  """Looks up B sequences of L ids in a table of vectors.

  The table is the weight `embeddings`, `[input_dim, output_dim]`, as in stock
  Keras, but its gradient is dense. An id outside the table gives zeros.

  >>> layer = Embedding(10, 2, embeddings_initializer="ones")
  >>> layer(tf.constant([[3, 7]])).numpy().tolist()
  [[[1.0, 1.0], [1.0, 1.0]]]

  Args:
    input_dim: The number of rows in the table.
    output_dim: The size of a row.
    embeddings_initializer: The table's initializer.
    embeddings_regularizer: The table's regularizer.
    activity_regularizer: The output's regularizer.
    embeddings_constraint: The table's constraint.
    mask_zero: Whether id 0 is padding, which later layers should skip.
    input_length: The length L, if it is fixed.
    serialization_factor: An IPU looks up in this many blocks of rows in turn,
      to save memory. It must divide `input_dim`.
    **kwargs: Keras's base arguments.
  """

  _FIXED_BY_BUILD = ("input_dim", "output_dim", "input_length")

  def __init__(
    self,
    input_dim: int,
    output_dim: int,
    embeddings_initializer: Initializer = "uniform",
    embeddings_regularizer: Regularizer = None,
    activity_regularizer: Regularizer = None,
    embeddings_constraint: Constraint = None,
    mask_zero: bool = False,
    input_length: int | None = None,
    serialization_factor: int = 1,
    **kwargs: Any,
  ) -> None:
    has_shape = "input_shape" in kwargs or "batch_input_shape" in kwargs
    if input_length and not has_shape:
      kwargs["input_shape"] = (input_length,)
    # float16 cannot hold the ids above 2048.
    super().__init__(**{**kwargs, "autocast": False})
    dtypes.default_to_floatx(self)
    self.input_dim = checks.positive_integer("input_dim", input_dim)
    self.output_dim = checks.positive_integer("output_dim", output_dim)
    self.embeddings_initializer = embeddings_initializer
    self.embeddings_regularizer = keras.regularizers.get(embeddings_regularizer)
    self.activity_regularizer = keras.regularizers.get(activity_regularizer)
    self.embeddings_constraint = keras.constraints.get(embeddings_constraint)
    self.mask_zero = mask_zero
    self.input_length = input_length
    self.serialization_factor = serialization_factor

  def __setattr__(self, name: str, value: Any) -> None:
    super().__setattr__(name, value)
    if name == "mask_zero":
      self.supports_masking = value

  def __call__(self, inputs: Nest, *args: Any, **kwargs: Any) -> tf.Tensor:
    id_inputs.keep_exact(inputs, self.input_dim)
    return super().__call__(inputs, *args, **kwargs)

  def build(self, input_shape: ShapeLike) -> None:
    shape = tf.TensorShape(input_shape)
    if shape.rank != 2 or checks.sizes_differ(
      shape.as_list()[1], self.input_length
    ):
      raise ValueError(
        "The input shape should be a tensor of shape [batch, input_length], "
        f"but it is {shape} and input_length={self.input_length}."
      )
    self.embeddings = self._add_uncast_weight(
      name="embeddings",
      shape=(self.input_dim, self.output_dim),
      initializer=keras.initializers.get(self.embeddings_initializer),
      regularizer=self.embeddings_regularizer,
      constraint=self.embeddings_constraint,
    )
    self.built = True

  def call(
    self,
    inputs: tf.Tensor,
    inputs_are_sorted: bool = False,
    training: bool | tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Returns the rows of the table, `[B, L, output_dim]`.

    Args:
      inputs: The ids, `[B, L]`.
      inputs_are_sorted: Whether the ids are sorted, which makes an IPU faster.
      training: It makes no difference.
    """
    return linear.embedding_lookup(
      self.embeddings,
      inputs,
      self.serialization_factor,
      inputs_are_sorted,
      self.compute_dtype,
    )

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    return layer.not_equal(inputs, 0) if self.mask_zero else None

  def compute_output_shape(self, input_shape: ShapeLike) -> ShapeLike:
    return layer.shape(*input_shape, self.output_dim)

  def get_config(self) -> Config:
    return self._config(
      "input_dim",
      "output_dim",
      "embeddings_initializer",
      "embeddings_regularizer",
      "activity_regularizer",
      "embeddings_constraint",
      "mask_zero",
      "input_length",
      "serialization_factor",
    )
