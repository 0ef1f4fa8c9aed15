"""Dense layers: one that runs in pieces, and one for 8-bit inputs."""

from __future__ import annotations

import math
from typing import Any, ClassVar, MutableMapping

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import (
  Activation,
  Config,
  Constraint,
  DTypeLike,
  Initializer,
  Nest,
  Regularizer,
  ShapeLike,
)
from ipu_tensorflow_addons.compat import dtypes, layer, patching, serialization
from ipu_tensorflow_addons.compat.saving import h5_order
from ipu_tensorflow_addons.keras.layers import pipelines
from ipu_tensorflow_addons.ops import checks, f8_ops, linear

patching.apply(h5_order)


class _DenseBase(pipelines.CheckedLayer):
  """The checks, the bias and the activation that the two layers share."""

  _FIXED_BY_BUILD: ClassVar[tuple[str, ...]] = ("units", "use_bias")

  def __setattr__(self, name: str, value: Any) -> None:
    if name == "activation":
      value = keras.activations.get(value)
    super().__setattr__(name, value)

  def _input_features(self, input_shape: ShapeLike) -> int:
    """Returns the inputs' last size, K, if the layer can be built for them."""
    dtypes.default_to_floatx(self)
    if not tf.as_dtype(self.compute_dtype).is_floating:
      raise TypeError(
        f"Unable to build {self.name} with the non-floating point dtype "
        f"{self.compute_dtype}."
      )
    shape = tf.TensorShape(input_shape)
    if (shape.rank or 0) < 2 or shape.as_list()[-1] is None:
      raise ValueError(
        "The inputs need at least two dimensions, and their last dimension "
        f"should be defined, but they are {shape}."
      )
    return shape.as_list()[-1]

  def _add_bias(self, dtype: str) -> tf.Variable | None:
    """Returns a new bias, `[units]`, or None if the layer uses none."""
    if not self.use_bias:
      return None
    add = self.add_weight if dtype == self.dtype else self._add_uncast_weight
    return add(
      name="bias",
      shape=(self.units,),
      dtype=dtype,
      initializer=self.bias_initializer,
      regularizer=self.bias_regularizer,
      constraint=self.bias_constraint,
    )

  def _add_bias_and_activate(self, product: tf.Tensor) -> tf.Tensor:
    if self.use_bias:
      product += tf.cast(self.bias, product.dtype)
    return self.activation(product)


def _finite_padding(values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
  """Zeroes NaN and infinities in the places that a Keras mask leaves out.

  Even with no gradient of their own, they would make NaN of the weights'. Other
  values stay, so that the outputs there are those of stock `Dense`.
  """
  if not (
    isinstance(values, tf.Tensor)
    and values.dtype.is_floating
    and mask is not None
    and values.shape[:-1].is_compatible_with(mask.shape)
  ):
    return values
  is_real = tf.expand_dims(tf.cast(mask, tf.bool), -1)
  is_finite = tf.abs(values) < math.inf
  return tf.where(is_real | is_finite, values, tf.zeros([], values.dtype))


@serialization.register
class SerialDense(_DenseBase):
  """A dense layer whose product an IPU runs in pieces, to save memory.

  It computes `activation(inputs @ kernel + bias)`, from `[..., M, K]` to
  `[..., M, units]`. The weights, and the arguments that are not below, are
  those of stock Keras's `Dense`.

  >>> layer = SerialDense(6, 3, "kernel_rows")
  >>> tuple(layer(tf.ones([4, 5])).shape)
  (4, 6)

  Args:
    units: The size of the output.
    serialization_factor: The number of pieces. It must divide what is split.
    serialization_dimension: `input_columns` splits M,
      `input_rows_kernel_columns` splits K, and `kernel_rows` splits `units`.
  """

  def __init__(
    self,
    units: int,
    serialization_factor: int,
    serialization_dimension: str,
    activation: Activation = None,
    use_bias: bool = True,
    kernel_initializer: Initializer = "glorot_uniform",
    bias_initializer: Initializer = "zeros",
    kernel_regularizer: Regularizer = None,
    bias_regularizer: Regularizer = None,
    activity_regularizer: Regularizer = None,
    kernel_constraint: Constraint = None,
    bias_constraint: Constraint = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(**kwargs)
    self.units = checks.positive_integer("units", units)
    self.serialization_factor = serialization_factor
    self.serialization_dimension = serialization_dimension
    self.activation = activation
    self.use_bias = use_bias
    self.kernel_initializer = keras.initializers.get(kernel_initializer)
    self.bias_initializer = keras.initializers.get(bias_initializer)
    self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
    self.bias_regularizer = keras.regularizers.get(bias_regularizer)
    self.activity_regularizer = keras.regularizers.get(activity_regularizer)
    self.kernel_constraint = keras.constraints.get(kernel_constraint)
    self.bias_constraint = keras.constraints.get(bias_constraint)
    self.supports_masking = True

  def build(self, input_shape: ShapeLike) -> None:
    self.kernel = self.add_weight(
      name="kernel",
      shape=(self._input_features(input_shape), self.units),
      initializer=self.kernel_initializer,
      regularizer=self.kernel_regularizer,
      constraint=self.kernel_constraint,
    )
    self.bias = self._add_bias(self.dtype)
    self.built = True

  def call(
    self, inputs: tf.Tensor, mask: tf.Tensor | None = None, **kwargs: Any
  ) -> tf.Tensor:
    """Maps `inputs`, `[..., M, K]`, to `[..., M, units]`."""
    if isinstance(inputs, tf.SparseTensor):
      raise TypeError(
        "SerialDense does not take sparse inputs. Use tf.sparse.to_dense."
      )
    outputs = linear.serialized_matmul(
      _finite_padding(tf.cast(inputs, self.compute_dtype), mask),
      self.kernel,
      self.serialization_factor,
      self.serialization_dimension,
    )
    return self._add_bias_and_activate(outputs)

  def compute_output_shape(self, input_shape: ShapeLike) -> ShapeLike:
    return layer.shape(*input_shape[:-1], self.units)

  def get_config(self) -> Config:
    return self._config(
      "units",
      "serialization_factor",
      "serialization_dimension",
      "use_bias",
      "kernel_initializer",
      "bias_initializer",
      "kernel_regularizer",
      "bias_regularizer",
      "activity_regularizer",
      "kernel_constraint",
      "bias_constraint",
      activation=serialization.activation_config(self.activation),
    )


@serialization.register
class Dense(h5_order.AcceptsEitherOrder, _DenseBase, keras.layers.Dense):
  """A dense layer that also takes 8-bit floating-point inputs.

  Given an ordinary tensor, it is stock Keras's `Dense`.

  Given the pair `[data, metadata]` from `ConvertToF8`, with `data` of shape
  `[..., K]`, it returns float16 `[..., units]`. Its weights are then
  `kernel_data` (uint8, `[K, units]`), `kernel_metadata` (a uint8 scalar) and
  `bias` (float16). Only the bias can be trained.

  >>> metadata = f8_ops.create_metadata(f8_ops.Format.F143)
  >>> packed = f8_ops.convert_to_f8([[1.0, 2.0]], metadata)
  >>> Dense(1, kernel_initializer="ones")(packed).numpy().tolist()
  [[3.0]]

  Args:
    units: The size of the output.
    kernel_format: The 8-bit kernel's format.
    kernel_scale: The 8-bit kernel's scale, from -32 to 31.
    kernel_data_initializer: The initializer of its uint8 codes. By default they
      are the codes nearest to what `kernel_initializer` gives.
    **kwargs: The other arguments of stock `Dense`.
  """

  _FIXED_BY_BUILD = (
    *_DenseBase._FIXED_BY_BUILD,
    "kernel_format",
    "kernel_scale",
  )

  def __init__(
    self,
    units: int,
    kernel_format: f8_ops.Format = f8_ops.Format.F143,
    kernel_scale: int = 0,
    kernel_data_initializer: Initializer = None,
    **kwargs: Any,
  ) -> None:
    super().__init__(units=units, **kwargs)
    self.kernel_format = kernel_format
    self.kernel_scale = kernel_scale
    self.kernel_data_initializer = kernel_data_initializer
    self.input_spec = None  # Stock's would refuse a pair.
    self._is_f8 = False

  def __setattr__(self, name: str, value: Any) -> None:
    # The checks are here so that they also apply to a later assignment.
    if name == "kernel_scale" and not -32 <= checks.integer(name, value) <= 31:
      raise ValueError(
        f"`kernel_scale` should be in the range [-32, 31], not {value}."
      )
    if name == "kernel_format":
      if value not in list(f8_ops.Format):
        raise ValueError(f"`kernel_format` must be a Format, not {value!r}.")
      value = f8_ops.Format(value)
    super().__setattr__(name, value)

  def __call__(self, inputs: Nest, *args: Any, **kwargs: Any) -> tf.Tensor:
    if f8_ops.is_packed(inputs):
      dtypes.default_to_floatx(self)
    return super().__call__(f8_ops.as_list(inputs), *args, **kwargs)

  def build(self, input_shape: Nest) -> None:
    self._is_f8 = layer.is_shape_list(input_shape)
    if self._is_f8:
      data_shape, *_ = input_shape
      self._add_f8_weights(self._input_features(data_shape))
      self.built = True
    else:
      self._input_features(input_shape)  # For its errors.
      super().build(input_shape)

  def _add_f8_weights(self, features: int) -> None:
    if getattr(self, "lora_rank", None):
      raise ValueError(
        "An 8-bit kernel cannot be trained, so it takes no `lora_rank`. Give "
        "the layer ordinary inputs, from ConvertFromF8."
      )
    metadata = f8_ops.create_metadata(self.kernel_format, self.kernel_scale)

    def nearest_codes(
      shape: ShapeLike, dtype: DTypeLike | None = None
    ) -> tf.Tensor:
      values = keras.initializers.get(self.kernel_initializer)(shape, "float32")
      return f8_ops.convert_to_f8(values, metadata).data

    self.kernel_data = self.add_weight(
      name="kernel_data",
      shape=(features, self.units),
      dtype="uint8",
      initializer=keras.initializers.get(
        self.kernel_data_initializer or nearest_codes
      ),
      trainable=False,
    )
    self.kernel_metadata = self.add_weight(
      name="kernel_metadata",
      shape=(),
      dtype="uint8",
      initializer=keras.initializers.Constant(metadata),
      trainable=False,
    )
    self.bias = self._add_bias("float16")

  @property
  def weights(self) -> list[tf.Variable]:
    # Keras would put the bias first, as the only one that is trainable.
    return sorted(super().weights, key=lambda w: w.dtype != "uint8")

  def call(self, inputs: Nest, mask: Nest = None) -> tf.Tensor:
    """Maps `[..., K]`, as a tensor or as an 8-bit pair, to `[..., units]`."""
    if f8_ops.is_packed(inputs) != self._is_f8:
      built_for = "8-bit" if self._is_f8 else "ordinary"
      given = "ordinary" if self._is_f8 else "8-bit"
      raise ValueError(
        f"{self.name} was built for {built_for} inputs, but these are {given}. "
        "Use another layer for them."
      )
    mask = tf.nest.flatten(mask)[0]
    if not self._is_f8:
      return super().call(_finite_padding(inputs, mask))
    product = f8_ops.f8_matmul(inputs, (self.kernel_data, self.kernel_metadata))
    return self._add_bias_and_activate(_finite_padding(product, mask))

  def compute_mask(self, inputs: Nest, mask: Nest = None) -> Nest:
    return tf.nest.flatten(mask)[0]

  def compute_output_shape(self, input_shape: Nest) -> ShapeLike:
    shape = input_shape[0] if layer.is_shape_list(input_shape) else input_shape
    return layer.shape(*shape[:-1], self.units)

  def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
    self._owner_of_variables().save_own_variables(self, store)

  def load_own_variables(self, store: MutableMapping[str, Any]) -> None:
    self._owner_of_variables().load_own_variables(self, store)

  def _owner_of_variables(self) -> type[keras.layers.Layer]:
    """Returns the base class whose methods can save and load the weights.

    Keras 3's `Dense` saves a `kernel`, whatever other weights there are.
    """
    return keras.layers.Layer if self._is_f8 else keras.layers.Dense

  def get_config(self) -> Config:
    return {
      **serialization.plain(keras.layers.Dense.get_config(self)),
      **self._config(
        "kernel_format",
        "kernel_scale",
        "kernel_data_initializer",
        "kernel_initializer",
        "bias_initializer",
        activation=serialization.activation_config(self.activation),
      ),
    }
