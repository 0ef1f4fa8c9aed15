"""A base class that behaves alike on both Keras generations."""

from __future__ import annotations

from typing import Any, ClassVar, Mapping, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, serialization
from ipu_tensorflow_addons.compat.saving import late_keras2

# Keras 3's reader of h5 files renames `batch_input_shape`, and misreads it.
_SHAPE_COPY = "ipu_batch_input_shape"


def shape(*sizes: int | None) -> Any:
  """Returns a shape of the type that `compute_output_shape` should give."""
  return sizes if KERAS_3 else tf.TensorShape(sizes)


def is_shape_list(shapes: Any) -> bool:
  """Whether `build` was given the shapes of several tensors, or of one."""
  return isinstance(shapes, (list, tuple)) and any(
    isinstance(part, (list, tuple, tf.TensorShape)) for part in shapes
  )


def mask_of(inputs: tf.Tensor, mask: Any) -> tf.Tensor | None:
  """Returns the mask of a layer's first input."""
  mask = tf.nest.flatten(mask)[0]
  # Keras 3 passes no mask to a call that has other tensors among its arguments.
  return getattr(inputs, "_keras_mask", None) if mask is None else mask


def within_lengths(sequences: Any, lengths: Any, mask: Any) -> Any:
  """Returns a mask `[B, T]` for `[B, T, F]`. Its arguments may be symbolic."""
  ops = tf.keras.ops if KERAS_3 else tf
  # Unlike int32, float32 does not wrap a length that is too large for it.
  counts = ops.cumsum(ops.ones_like(sequences[:, :, 0], "float32"), 1)
  within = counts <= ops.reshape(ops.cast(lengths, "float32"), (-1, 1))
  if mask is None:
    return within
  return ops.logical_and(within, ops.cast(mask, "bool"))


def assign(variable: tf.Variable, value: Any) -> None:
  """Sets a variable now, also if Keras 2 is running a session."""
  if KERAS_3:
    variable.assign(tf.cast(value, variable.dtype))
  else:
    keras.backend.set_value(variable, value)


def not_equal(tensor: Any, value: int) -> Any:
  """Also takes the symbolic tensors that Keras 3 gives to `compute_mask`."""
  return (keras.ops if KERAS_3 else tf).not_equal(tensor, value)


def portable_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
  """Rewrites either generation's base arguments for the one in use."""
  arguments = dict(arguments)
  if _SHAPE_COPY in arguments:
    arguments.pop("input_shape", None)
    arguments["batch_input_shape"] = arguments.pop(_SHAPE_COPY)
  dtype = arguments.get("dtype")
  if isinstance(dtype, dict):  # A serialized policy.
    arguments["dtype"] = dtype["config"]["name"]
  elif dtype is not None and not isinstance(dtype, str):
    is_policy = hasattr(dtype, "compute_dtype")
    arguments["dtype"] = dtype if is_policy else tf.as_dtype(dtype).name
  if KERAS_3:
    for name in ("batch_size", "dynamic", "weights"):
      arguments.pop(name, None)
    if "batch_input_shape" in arguments:
      arguments["input_shape"] = tuple(arguments.pop("batch_input_shape"))[1:]
  return arguments


class Layer(keras.layers.Layer):
  """What every layer of this package derives from."""

  # The attributes that `build` uses up, so that a later change would be lost.
  _FIXED_BY_BUILD: ClassVar[tuple[str, ...]] = ()

  if not KERAS_3:
    # Keras 2.6's `TimeDistributed` hands a mask only to a layer that has this
    # mark of its own classes. Nothing else reads it from a base class.
    _keras_api_names = _keras_api_names_v1 = ("ipu_tensorflow_addons.Layer",)

  def __init__(self, **kwargs: Any) -> None:
    regularizer = kwargs.get("activity_regularizer")
    if regularizer is not None:  # Keras 2 takes only the object.
      kwargs["activity_regularizer"] = keras.regularizers.get(regularizer)
    super().__init__(**portable_arguments(kwargs))
    if KERAS_3:
      self._allow_non_tensor_positional_args = True
      # What Keras 2 does with these arguments, and Keras 3 does not.
      self._initial_weights = kwargs.get("weights")
      self._batch_input_shape = kwargs.get(
        "batch_input_shape", kwargs.get(_SHAPE_COPY)
      )
      if "batch_size" in kwargs and "input_shape" in kwargs:
        self._batch_input_shape = (kwargs["batch_size"], *kwargs["input_shape"])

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
    """Keras 3 calls this after `build`."""
    super()._post_build()
    if self._initial_weights is not None:
      with tf.init_scope():
        for weight, value in zip(self.weights, self._initial_weights):
          weight.value.assign(tf.cast(value, weight.dtype))
      self._initial_weights = None

  if late_keras2.IN_USE:

    def build_from_config(self, config: Any) -> None:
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

  def _update(self, assignment: Any) -> None:
    """Has a session run an assignment that `call` made."""
    if not KERAS_3:
      self.add_update(assignment)

  def _checkpoint_list(self, name: str) -> None:
    """Puts an attribute's variables in checkpoints, but not in `weights`."""
    variables = getattr(self, name)
    if KERAS_3:
      wrapped = tf.__internal__.tracking.wrap(list(variables))
      self._track_trackable(wrapped, name, overwrite=True)
    else:  # It is in checkpoints, and a late Keras 2 would look for weights.
      tracked = self._self_tracked_trackables
      tracked[:] = [part for part in tracked if part is not variables]

  def _add_uncast_weight(self, **kwargs: Any) -> tf.Variable:
    """Adds a weight that mixed precision does not round when it is read."""
    flag = "autocast" if KERAS_3 else "experimental_autocast"
    return self.add_weight(**kwargs, **{flag: False})

  def _build_sublayer(self, layer: Layer, shape: Sequence[int | None]) -> None:
    # Keras 2 puts a layer's name in its weights' only when it is called.
    with tf.name_scope(layer.name):
      layer.build(tuple(shape))

  def _config(self, *attributes: str, **values: Any) -> dict[str, Any]:
    """Returns the base config with these attributes and values, as JSON."""
    shape = getattr(self, "_batch_input_shape", None)
    regularizer = self.activity_regularizer
    return serialization.plain(
      {
        "name": self.name,
        "trainable": self.trainable,
        "dtype": self.dtype_policy.name,
        **({"batch_input_shape": shape} if shape else {}),
        **({_SHAPE_COPY: shape} if shape and KERAS_3 else {}),
        **({"activity_regularizer": regularizer} if regularizer else {}),
        **{name: getattr(self, name) for name in attributes},
        **values,
      }
    )

  def get_config(self) -> dict[str, Any]:
    return self._config()


class Identity(Layer):
  """The base of layers that return their inputs, with dtypes and masks."""

  def __init__(self, **kwargs: Any) -> None:
    super().__init__(**{**kwargs, "autocast": False})
    self.supports_masking = True

  def compute_output_shape(self, input_shape: Any) -> Any:
    return input_shape
