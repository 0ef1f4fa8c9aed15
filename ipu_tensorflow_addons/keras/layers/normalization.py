"""Group, instance and layer normalization."""

from __future__ import annotations

import numbers
from typing import Any, ClassVar, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons._typing import (
  Config,
  Constraint,
  Initializer,
  Regularizer,
  ShapeLike,
)
from ipu_tensorflow_addons.compat import layer, patching, serialization
from ipu_tensorflow_addons.compat.saving import legacy_h5
from ipu_tensorflow_addons.keras.layers import ipu_layer
from ipu_tensorflow_addons.ops import checks, normalization

patching.apply(legacy_h5)

# The arguments that all three layers have in their configs.
_SHARED_ARGUMENTS = (
  "center",
  "scale",
  "epsilon",
  "beta_initializer",
  "gamma_initializer",
)


def _sizes(input_shape: ShapeLike) -> list[int | None]:
  """Returns a shape as a list, if its rank is known."""
  shape = tf.TensorShape(input_shape)
  if shape.rank is None:
    raise ValueError("The input has undefined rank. Give it a shape.")
  return shape.as_list()


@serialization.register
class GroupNormalization(ipu_layer.IPULayer):
  """Normalizes each sample over groups of its C channels (Wu and He, 2018).

  It computes `gamma * (x - mean) / sqrt(variance + epsilon) + beta`. The mean
  and biased variance are over a group's channels and all other axes but the
  batch, in float32. The weights `gamma` and `beta` are `[C]`. Places that a
  mask leaves out count for nothing, and their outputs are `beta`.

  >>> layer = GroupNormalization(groups=2, epsilon=0.0)
  >>> layer(tf.constant([[1.0, 10.0, 3.0, 30.0]])).numpy().round(3).tolist()
  [[-1.0, -1.0, 1.0, 1.0]]

  Args:
    groups: How many groups there are. It must divide C.
    channels_axis: The channels' axis: 1 or the last.
    center: Whether there is a `beta`.
    scale: Whether there is a `gamma`.
    epsilon: Added to the variance.
    beta_initializer: The initializer of `beta`. None stands for zeros.
    gamma_initializer: The initializer of `gamma`. None stands for ones.
    strided_channel_grouping: Whether channel c is in group `c % groups`. If
      not, groups are runs of neighbouring channels, as in stock Keras.
    trainable: Whether the weights are trained.
    **kwargs: Keras's base arguments.
  """

  _FIXED_BY_BUILD: ClassVar[tuple[str, ...]] = (
    "groups",
    "channels_axis",
    "center",
    "scale",
    "axis",
  )

  def __init__(
    self,
    groups: int = 2,
    channels_axis: int = -1,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-3,
    beta_initializer: Initializer = None,
    gamma_initializer: Initializer = None,
    strided_channel_grouping: bool = True,
    trainable: bool = True,
    **kwargs: Any,
  ) -> None:
    # Values too large for float16 are small once they are normalized.
    super().__init__(trainable=trainable, **{**kwargs, "autocast": False})
    self.groups = checks.positive_integer("groups", groups)
    self.channels_axis = checks.integer("channels_axis", channels_axis)
    self.center = center
    self.scale = scale
    self.epsilon = checks.not_negative("epsilon", epsilon)
    self.beta_initializer = beta_initializer
    self.gamma_initializer = gamma_initializer
    self.strided_channel_grouping = strided_channel_grouping
    self.supports_masking = True

  def build(self, input_shape: ShapeLike) -> None:
    self._find_channels(_sizes(input_shape))
    if self.groups > self.channels:
      raise ValueError(
        f"Invalid groups: there cannot be more than the {self.channels} "
        f"channels, but groups={self.groups}."
      )
    if self.channels % self.groups:
      raise ValueError(
        f"The {self.channels} channels of axis {self.channels_axis} are not "
        f"commensurate with groups={self.groups}, which must divide them."
      )
    self._add_weights([self.channels])

  def _find_channels(self, sizes: list[int | None]) -> None:
    """Checks `channels_axis` against a shape, and records what it finds."""
    rank = len(sizes)
    if not -rank <= self.channels_axis < rank:
      raise ValueError(
        f"Axis is out of bounds: channels_axis={self.channels_axis}, but the "
        f"input's shape is {sizes}."
      )
    axis = self.channels_axis % rank
    if axis not in (1, rank - 1) or axis == 0:
      raise ValueError(
        "Unsupported data format: the channels must follow the batch or come "
        f"last, but channels_axis={self.channels_axis} in the shape {sizes}."
      )
    channels = sizes[axis]
    if channels is None:
      raise ValueError(
        f"Input shape {sizes} has unknown dimensions, and the size of "
        f"channels_axis={self.channels_axis} must be known."
      )
    self.channels_axis = axis
    self.channels = channels
    self.input_spec = keras.layers.InputSpec(ndim=rank, axes={axis: channels})
    self.data_format = "NCHW" if axis == 1 else "NHWC"

  def _add_weights(self, shape: Sequence[int | None]) -> None:
    """Adds `gamma` and `beta`, and marks the layer as built."""

    def add(name: str, default_initializer: str) -> tf.Variable:
      # Only `LayerNormalization` has regularizers and constraints.
      initializer = getattr(self, f"{name}_initializer") or default_initializer
      return self._add_uncast_weight(
        name=name,
        shape=tuple(shape),
        initializer=keras.initializers.get(initializer),
        regularizer=getattr(self, f"{name}_regularizer", None),
        constraint=getattr(self, f"{name}_constraint", None),
      )

    self.gamma = add("gamma", "ones") if self.scale else None
    self.beta = add("beta", "zeros") if self.center else None
    self.built = True

  def call(
    self,
    inputs: tf.Tensor,
    training: bool | tf.Tensor | None = None,
    mask: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Returns a tensor like `inputs`. `training` makes no difference."""
    outputs = normalization.group_norm(
      self._as_float(inputs),
      self.gamma,
      self.beta,
      self.groups,
      channels_first=self.data_format == "NCHW",
      strided=self.strided_channel_grouping,
      epsilon=self.epsilon,
      mask=layer.mask_of(inputs, mask),
    )
    return tf.cast(outputs, self.compute_dtype)

  def _as_float(self, inputs: tf.Tensor) -> tf.Tensor:
    """Casts the inputs to a float type, but never down to half precision."""
    if inputs.dtype == self.compute_dtype:
      return inputs
    is_double = self.compute_dtype == "float64"
    return tf.cast(inputs, tf.float64 if is_double else tf.float32)

  def compute_output_shape(self, input_shape: ShapeLike) -> ShapeLike:
    return input_shape

  def get_config(self) -> Config:
    return self._config(
      "groups", "channels_axis", "strided_channel_grouping", *_SHARED_ARGUMENTS
    )


@serialization.register
class InstanceNormalization(GroupNormalization):
  """Normalizes each channel of each sample (Ulyanov et al., 2016).

  It is `GroupNormalization` with a group for each of the C channels, and has
  its other arguments. The weights `gamma` and `beta` are `[C]`.

  >>> layer = InstanceNormalization(epsilon=0.0)
  >>> image = tf.constant([[[1.0, 30.0], [3.0, 10.0]]])
  >>> layer(image).numpy().round(3).tolist()
  [[[-1.0, 1.0], [1.0, -1.0]]]
  """

  def __init__(
    self,
    channels_axis: int = -1,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-3,
    beta_initializer: Initializer = None,
    gamma_initializer: Initializer = None,
    trainable: bool = True,
    **kwargs: Any,
  ) -> None:
    super().__init__(
      groups=1,
      channels_axis=channels_axis,
      center=center,
      scale=scale,
      epsilon=epsilon,
      beta_initializer=beta_initializer,
      gamma_initializer=gamma_initializer,
      trainable=trainable,
      **kwargs,
    )

  def build(self, input_shape: ShapeLike) -> None:
    self._find_channels(_sizes(input_shape))
    self.groups = self.channels
    self._add_weights([self.channels])

  def get_config(self) -> Config:
    return self._config("channels_axis", *_SHARED_ARGUMENTS)


@serialization.register
class LayerNormalization(legacy_h5.NeedsAxisCopy, GroupNormalization):
  """Normalizes over `axis`, for each position on the others (Ba et al., 2016).

  `gamma` and `beta` have the sizes of `axis`, as in stock Keras. The arguments
  that are not below are those of `GroupNormalization`.

  >>> layer = LayerNormalization(epsilon=0.0)
  >>> layer(tf.constant([[1.0, 3.0], [30.0, 10.0]])).numpy().round(3).tolist()
  [[-1.0, 1.0], [1.0, -1.0]]

  Args:
    axis: An axis or a list of them, whose sizes must be known.
    beta_regularizer: A Keras regularizer for `beta`.
    gamma_regularizer: A Keras regularizer for `gamma`.
    beta_constraint: A Keras constraint for `beta`.
    gamma_constraint: A Keras constraint for `gamma`.
  """

  def __init__(
    self,
    axis: int | Sequence[int] = -1,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    beta_initializer: Initializer = "zeros",
    gamma_initializer: Initializer = "ones",
    beta_regularizer: Regularizer = None,
    gamma_regularizer: Regularizer = None,
    beta_constraint: Constraint = None,
    gamma_constraint: Constraint = None,
    trainable: bool = True,
    **kwargs: Any,
  ) -> None:
    super().__init__(
      groups=1,
      center=center,
      scale=scale,
      epsilon=epsilon,
      beta_initializer=beta_initializer,
      gamma_initializer=gamma_initializer,
      trainable=trainable,
      **kwargs,
    )
    self.axis = axis
    self.beta_regularizer = keras.regularizers.get(beta_regularizer)
    self.gamma_regularizer = keras.regularizers.get(gamma_regularizer)
    self.beta_constraint = keras.constraints.get(beta_constraint)
    self.gamma_constraint = keras.constraints.get(gamma_constraint)

  @property
  def axis(self) -> int | Sequence[int]:
    """The axes to normalize over. Once built, a sorted list counted from 0."""
    return self._axis

  @axis.setter
  def axis(self, axis: int | Sequence[int]) -> None:
    axes: Sequence[Any] = axis if isinstance(axis, (list, tuple)) else [axis]
    if not axes or not all(isinstance(a, numbers.Integral) for a in axes):
      raise ValueError(
        f"Expected an int or a list/tuple of ints for `axis`, but got {axis!r}."
      )
    if not self.built:
      self._axis = axis
      # The order given decides the weights' shape.
      self._given_axes = tuple(map(int, axes))

  def build(self, input_shape: ShapeLike) -> None:
    sizes = _sizes(input_shape)
    rank = len(sizes)
    given = list(self._given_axes)
    if not all(-rank <= axis < rank for axis in given):
      raise ValueError(f"Invalid axis {given} for an input of shape {sizes}.")
    axes = [axis % rank for axis in given]
    if len(set(axes)) < len(axes):
      raise ValueError(f"Duplicate axis in {given}, for the shape {sizes}.")
    weight_shape = [sizes[axis] for axis in axes]
    if None in weight_shape:
      raise ValueError(
        f"Input shape {sizes} has unknown dimensions, and the sizes of axis "
        f"{given} must be known."
      )
    self._axis = sorted(axes)
    # As a group norm, it has one group: the axes, flattened into channels.
    self._find_channels([None, tf.TensorShape(weight_shape).num_elements()])
    known_sizes = dict(zip(axes, weight_shape))
    self.input_spec = keras.layers.InputSpec(ndim=rank, axes=known_sizes)
    self._add_weights(weight_shape)

  def call(
    self,
    inputs: tf.Tensor,
    training: bool | tf.Tensor | None = None,
    mask: tf.Tensor | None = None,
  ) -> tf.Tensor:
    """Returns a tensor like `inputs`. `training` makes no difference."""
    outputs = normalization.layer_norm(
      self._as_float(inputs),
      self.gamma,
      self.beta,
      tf.nest.flatten(self.axis),
      self.epsilon,
      layer.mask_of(inputs, mask),
    )
    return tf.cast(outputs, self.compute_dtype)

  def get_config(self) -> Config:
    axes = self._given_axes
    return self._config(
      *_SHARED_ARGUMENTS,
      "beta_regularizer",
      "gamma_regularizer",
      "beta_constraint",
      "gamma_constraint",
      axis=axes[0] if len(axes) == 1 else axes,
    )

  @classmethod
  def from_config(cls, config: Config) -> LayerNormalization:
    arguments = dict(config)
    if legacy_h5.AXIS_COPY in arguments:
      arguments.setdefault("axis", arguments.pop(legacy_h5.AXIS_COPY))
    return cls(**arguments)


GroupNorm = GroupNormalization
InstanceNorm = InstanceNormalization
LayerNorm = LayerNormalization
