"""The base class of our layers, which behaves alike on Keras 2 and Keras 3.

The functions are for the shapes, masks and variables that a layer handles.
"""

from __future__ import annotations

from typing import Any, ClassVar, Mapping, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import (
  KERAS_3,
  building,
  layer_arguments,
  serialization,
  tf_internals,
)
from ipu_tensorflow_addons.compat.saving import late_keras2

# A config holds `batch_input_shape` under this key too, because Keras 3's
# reader of h5 files renames the original and misreads it.
_SHAPE_COPY = "ipu_batch_input_shape"


def shape(*sizes: int | None) -> _typing.ShapeLike:
  """Returns a shape of the type that `compute_output_shape` should give."""
  return sizes if KERAS_3 else tf.TensorShape(sizes)


def is_shape_list(shapes: _typing.Nest) -> bool:
  """Returns whether `build` was given the shapes of several tensors."""
  return isinstance(shapes, (list, tuple)) and any(
    isinstance(part, (list, tuple, tf.TensorShape)) for part in shapes
  )


def mask_of(inputs: tf.Tensor, mask: _typing.Nest) -> tf.Tensor | None:
  """Returns the mask of a layer's first input."""
  mask = tf.nest.flatten(mask)[0]
  # Keras 3 passes no mask to a call that has other tensors among its arguments.
  return getattr(inputs, "_keras_mask", None) if mask is None else mask


def within_lengths(
  sequences: tf.Tensor, lengths: tf.Tensor, mask: tf.Tensor | None
) -> tf.Tensor:
  """Returns the `[B, T]` mask of the steps within each sequence's length.

  It also takes the symbolic tensors that Keras 3 gives to `compute_mask`.

  Args:
    sequences: `[B, T, F]`.
    lengths: `[B]`.
    mask: `[B, T]`, or None. Steps that it masks stay masked.
  """
  ops = tf.keras.ops if KERAS_3 else tf
  # Unlike int32, float32 does not wrap a length that is too large for it.
  counts = ops.cumsum(ops.ones_like(sequences[:, :, 0], "float32"), 1)
  within = counts <= ops.reshape(ops.cast(lengths, "float32"), (-1, 1))
  if mask is None:
    return within
  return ops.logical_and(within, ops.cast(mask, "bool"))


def assign(variable: tf.Variable, value: _typing.TensorLike) -> None:
  """Sets a variable at once, even if Keras 2 is running a session."""
  if KERAS_3:
    variable.assign(tf.cast(value, variable.dtype))
  else:
    keras.backend.set_value(variable, value)


def not_equal(tensor: tf.Tensor, value: int) -> tf.Tensor:
  """Returns `tensor != value`, for one of Keras 3's symbolic tensors too."""
  return (keras.ops if KERAS_3 else tf).not_equal(tensor, value)


def _plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
  """Rewrites the base arguments that a config of either Keras may hold."""
  arguments = dict(arguments)
  if _SHAPE_COPY in arguments:
    arguments.pop("input_shape", None)
    arguments["batch_input_shape"] = arguments.pop(_SHAPE_COPY)
  dtype = arguments.get("dtype")
  if isinstance(dtype, dict):  # It is a serialized policy.
    arguments["dtype"] = dtype["config"]["name"]
  elif dtype is not None:
    arguments["dtype"] = layer_arguments.name_or_policy(dtype)
  regularizer = arguments.get("activity_regularizer")
  if regularizer is not None:  # Keras 2 takes only the object.
    arguments["activity_regularizer"] = keras.regularizers.get(regularizer)
  return arguments


class Layer(keras.layers.Layer):
  """The base of every layer in this package.

  On either Keras it takes Keras 2's base arguments, such as `batch_input_shape`
  and `weights`, and the config that the other Keras wrote. A subclass's
  `get_config` returns `self._config(...)`, with the names of its arguments.
  """

  # The attributes that `build` uses up, so that a later change would be lost.
  _FIXED_BY_BUILD: ClassVar[tuple[str, ...]] = ()

  if not KERAS_3:
    # Keras 2.6's `TimeDistributed` hands a mask only to a layer that has this
    # mark of its own classes. Nothing else reads it from a base class.
    _keras_api_names = _keras_api_names_v1 = ("ipu_tensorflow_addons.Layer",)

  def __init__(self, **kwargs: Any) -> None:
    kwargs = _plain_arguments(kwargs)
    if not KERAS_3:
      super().__init__(**kwargs)
      return
    kwargs.pop("dynamic", None)  # Our layers can always be traced.
    with layer_arguments.from_keras_2(self, kwargs) as keras_3_kwargs:
      super().__init__(**keras_3_kwargs)
    self._allow_non_tensor_positional_args = True

  def __setattr__(self, name: str, value: Any) -> None:
    if (
      name in self._FIXED_BY_BUILD
      and getattr(self, "built", False)
      and serialization.plain(value) != serialization.plain(getattr(self, name))
    ):
      raise AttributeError(
        f"`{name}` cannot change once {self.name} has been built. Make a new "
        f"{type(self).__name__} with that argument."
      )
    super().__setattr__(name, value)

  def _post_build(self) -> None:
    """Sets any initial `weights`. Only Keras 3 calls this, after `build`."""
    super()._post_build()
    building.run_actions(self)

  if late_keras2.IN_USE:

    def build_from_config(self, config: _typing.Config) -> None:
      """Keeps the layer's name in its weights', where LAMB looks for it."""
      with tf.name_scope(self.name):
        super().build_from_config(config)

  def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
    """Has Keras 3 trace `call` to make a model, as Keras 2 does.

    It would otherwise take every output to have the layer's dtype.
    """
    return keras.Operation.compute_output_spec(self, *args, **kwargs)

  def _declared_size(self, axis: int) -> int | None:
    """Returns a size from the `batch_input_shape` argument, if it was given."""
    shape = getattr(self, "_batch_input_shape", None)
    return shape[axis] if shape else None

  def _update(self, assignment: tf.Operation | tf.Variable) -> None:
    """Makes sure that a session runs an assignment that `call` made."""
    if not KERAS_3:
      self.add_update(assignment)

  def _checkpoint_list(self, name: str) -> None:
    """Puts an attribute's variables in checkpoints, but not in `weights`."""
    variables = getattr(self, name)
    if KERAS_3:
      wrapped = tf_internals.wrap_for_tracking(list(variables))
      self._track_trackable(wrapped, name, overwrite=True)
    else:
      # Keras 2 has put the list in checkpoints already. Its later releases
      # would also search it for weights.
      tracked = self._self_tracked_trackables
      tracked[:] = [part for part in tracked if part is not variables]

  def _add_uncast_weight(self, **kwargs: Any) -> tf.Variable:
    """Adds a weight that mixed precision does not round when it is read."""
    flag = "autocast" if KERAS_3 else "experimental_autocast"
    return self.add_weight(**kwargs, **{flag: False})

  def _build_sublayer(self, layer: Layer, shape: Sequence[int | None]) -> None:
    """Builds a layer so that its weights' names include its own.

    Keras 2 would include it only if a call did the building.
    """
    with tf.name_scope(layer.name):
      layer.build(tuple(shape))

  def _config(self, *attributes: str, **values: Any) -> _typing.Config:
    """Returns the base config with these attributes and values, as JSON."""
    config = {
      "name": self.name,
      "trainable": self.trainable,
      "dtype": self.dtype_policy.name,
    }
    batch_shape = getattr(self, "_batch_input_shape", None)
    if batch_shape:
      config["batch_input_shape"] = batch_shape
      if KERAS_3:
        config[_SHAPE_COPY] = batch_shape
    if self.activity_regularizer:
      config["activity_regularizer"] = self.activity_regularizer
    config.update({name: getattr(self, name) for name in attributes}, **values)
    return serialization.plain(config)

  def get_config(self) -> _typing.Config:
    return self._config()


class Identity(Layer):
  """The base of layers that return their inputs, keeping dtypes and masks."""

  def __init__(self, **kwargs: Any) -> None:
    super().__init__(**{**kwargs, "autocast": False})
    self.supports_masking = True

  def compute_output_shape(self, input_shape: _typing.Nest) -> _typing.Nest:
    return input_shape
