"""Gives a Keras 3 optimizer the constructor, slots and config of Keras 2's.

Its bases add the rest: see `update_step`, `hyperparameters` and `interface`.
"""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, ContextManager, Sequence, Tuple

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import models
from ipu_tensorflow_addons.compat.optimizers import (
  interface,
  update_step,
  weight_decay,
)
from ipu_tensorflow_addons.compat.saving import (
  optimizer_slots,
  optimizer_state,
  optimizer_stores,
)

# A weight's `_var_key`, and the name of one of its slots.
_SlotKey = Tuple[str, str]

_CLIPS = ("clipvalue", "clipnorm", "global_clipnorm")
_KERAS_2_OPTIONS = (*_CLIPS, "decay", "lr")
# The options of Keras 3's base optimizer, each with its default.
_KERAS_3_OPTIONS = {
  "weight_decay": None,
  "use_ema": False,
  "ema_momentum": 0.99,
  "ema_overwrite_frequency": None,
  "loss_scale_factor": None,
  "gradient_accumulation_steps": None,
}


@dataclasses.dataclass
class _State:
  """An optimizer's slots, out of sight of Keras's and TensorFlow's tracking.

  As attributes of the optimizer, they would be saved twice.

  Attributes:
    slots: Every slot, in the order of the optimizer's `variables`.
    weights: The Keras variable of each `_var_key`. Only it knows its layer.
    unordered: The slots that reading a checkpoint made, in an order of its own.
      Each moves to its proper place when `_create_slots` asks for it.
  """

  slots: dict[_SlotKey, keras.Variable] = dataclasses.field(
    default_factory=dict
  )
  weights: dict[str, _typing.Variable] = dataclasses.field(default_factory=dict)
  unordered: set[_SlotKey] = dataclasses.field(default_factory=set)


def _check_options(options: dict[str, Any]) -> None:
  """Refuses the keyword arguments that Keras 2's constructor would."""
  for key, value in options.items():
    if key not in (*_KERAS_2_OPTIONS, *_KERAS_3_OPTIONS):
      raise TypeError(f"Unexpected keyword argument passed to optimizer: {key}")
    if key in _KERAS_2_OPTIONS and value is not None and value < 0:
      raise ValueError(f"`{key}` must not be negative, but is {value}.")
  if None not in (options.get("clipnorm"), options.get("global_clipnorm")):
    raise ValueError("Give either `clipnorm` or `global_clipnorm`, not both.")


class Optimizer(
  optimizer_stores.WithStore,
  optimizer_slots.WithAnySlots,
  weight_decay.WithWeightDecay,
  update_step.WithHooks,
):
  """A Keras 3 optimizer that runs the hooks of Keras 2's."""

  _use_locking = True
  # A SavedModel's loader can give slots only to an object of this kind.
  _object_identifier = "tf_deprecated_optimizer"

  def __init__(
    self,
    name: str,
    gradient_aggregator: interface.GradientTransformer | None = None,
    gradient_transformers: Sequence[interface.GradientTransformer]
    | None = None,
    **kwargs: Any,
  ) -> None:
    _check_options(kwargs)

    # This skips the constructors of stock Adam and SGD, which are bases only
    # for the sake of `isinstance`. Giving a function for the rate keeps Keras
    # from making a variable beside ours.
    options = {key: kwargs[key] for key in _KERAS_3_OPTIONS if key in kwargs}
    with self._initializing_weight_decay():
      keras.optimizers.Optimizer.__init__(
        self, learning_rate=lambda: 0.0, name=name, **options
      )
    self._state = _State()
    self._name = name
    self._initial_decay = kwargs.get("decay") or 0.0
    self.gradient_aggregator = (
      gradient_aggregator or self._all_reduce_sum_gradients
    )
    self.gradient_transformers = list(gradient_transformers or ())
    for clip in _CLIPS:
      setattr(self, clip, kwargs.get(clip))
    # Checkpoints hold the step count under Keras 2's name.
    self._delete_tracking("_iterations")
    self._track_trackable(self._iterations, "iter")

  def _check_super_called(self) -> None:
    """Allows attributes to be set before `__init__`, as Keras 2 does."""

  def build(self, variables: Sequence[_typing.Variable]) -> None:
    self._create_all_weights(variables)

  def apply(
    self,
    grads: Sequence[interface.Gradient],
    trainable_variables: Sequence[_typing.Variable] | None = None,
  ) -> None:
    self._check_can_train()
    if trainable_variables is not None:
      trainable_variables = list(trainable_variables)
      if self.built:  # Keras 2 takes new variables at any step.
        self._create_all_weights(trainable_variables)
    super().apply(grads, trainable_variables)

  def _create_all_weights(self, var_list: Sequence[_typing.Variable]) -> None:
    """Makes whatever state the optimizer still lacks for these variables."""
    known = list(self._trainable_variables)
    # Keras keeps these two kinds of state by position, in a checkpoint too.
    is_positional = self.use_ema or self.gradient_accumulation_steps
    if is_positional and not known and (stored := self._stored_variables()):
      known = stored
      keras.optimizers.Optimizer.build(self, known)
      self._state.weights.update({self._var_key(v): v for v in known})
    indices = self._trainable_variables_indices
    new = [v for v in var_list if self._var_key(v) not in indices]
    if known and is_positional:
      self._check_variables_are_known(new)
    if new or not self.built:
      keras.optimizers.Optimizer.build(self, [*known, *new])
    self._state.weights.update({self._var_key(v): v for v in new})
    with tf.init_scope():
      self._create_slots([models.variable(variable) for variable in var_list])

  def _stored_variables(self) -> list[_typing.Variable]:
    """Returns the trained variables that a restored checkpoint lists, in order.

    The list is empty if nothing was restored, or if any has yet to be made.
    """
    waiting = getattr(self._trainable_variables, "_deferred_dependencies", {})
    positions = [waiting[index][-1] for index in sorted(waiting, key=int)]
    found = [
      p.checkpoint.object_by_proto_id.get(p._proto_id) for p in positions
    ]
    return [] if any(variable is None for variable in found) else found

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    """Calls `add_slot` for each slot that the subclass needs."""

  def _variable_name(self, var: tf.Variable) -> str:
    weight = self._state.weights.get(self._var_key(var), var)
    return getattr(weight, "path", weight.name)

  def _weight_key(self, var: _typing.Variable) -> str:
    return self._var_key(var)

  def _strategy_scope(self) -> ContextManager[Any]:
    if tf.distribute.has_strategy():  # A replica cannot enter it again.
      return contextlib.nullcontext()
    return self._distribution_strategy.scope()

  def add_slot(
    self,
    var: tf.Variable,
    slot_name: str,
    initializer: _typing.Initializer | tf.Tensor = "zeros",
    shape: _typing.ShapeLike | None = None,
    dtype: tf.DType | None = None,
  ) -> tf.Variable:
    """Returns a variable's slot, making it if there is none."""
    weight = self._state.weights.setdefault(self._var_key(var), var)
    var, slots = models.variable(var), self._state.slots
    key = (self._var_key(var), slot_name)
    if key in self._state.unordered:
      self._state.unordered.remove(key)
      slots[key] = slots.pop(key)  # This moves it to the end.
    elif key not in slots:
      slots[key] = self._new_slot(var, slot_name, initializer, shape, dtype)
    slot = models.variable(slots[key])
    self._record_slot(weight, slot_name, slot)
    return slot

  def _new_slot(
    self,
    var: tf.Variable,
    slot_name: str,
    initializer: _typing.Initializer | tf.Tensor,
    shape: Any,
    dtype: tf.DType | None,
  ) -> keras.Variable:
    """Makes a slot. Its shape and dtype are `var`'s unless they are given."""
    if not self._distribution_strategy.extended.variable_created_in_scope(var):
      raise ValueError(
        f"The optimizer's scope is different from the scope of {var.name}. "
        "Make the optimizer in the scope that the model was made in."
      )
    dtype = tf.as_dtype(dtype or var.dtype)
    if isinstance(initializer, str) or callable(initializer):
      initializer = keras.initializers.get(initializer)
    else:
      shape, initializer = tf.shape(initializer), tf.cast(initializer, dtype)
    with tf.init_scope(), self._strategy_scope():
      slot = keras.Variable(
        initializer,
        tuple(map(int, var.shape if shape is None else shape)),
        dtype.name,
        trainable=False,
        autocast=False,
        name=slot_name,
      )
    slot._path = self._unique_slot_path(var, slot_name)
    return slot

  def _unique_slot_path(self, var: tf.Variable, slot_name: str) -> str:
    """Returns `WEIGHT/SLOT`, with a number after the weight if that is taken.

    An h5 file needs unique paths, which a model's variables may not have.
    """
    slots = self._state.slots.values()
    weight_name = self._variable_name(var).partition(":")[0]
    path = f"{weight_name}/{slot_name}"
    if any(slot.path == path for slot in slots):
      return f"{weight_name}_{len(slots)}/{slot_name}"
    return path

  def add_weight(
    self,
    name: str,
    shape: _typing.ShapeLike,
    dtype: _typing.DTypeLike | None = None,
    initializer: _typing.Initializer = "zeros",
    **unused_options: Any,
  ) -> tf.Variable:
    """Adds a variable that belongs to the whole optimizer, unlike a slot."""
    dtype = tf.as_dtype(dtype or tf.float32).name
    return models.variable(
      self.add_variable(shape, initializer, dtype, name=name)
    )

  def get_slot(self, var: tf.Variable, slot_name: str) -> tf.Variable:
    return models.variable(self._state.slots[self._var_key(var), slot_name])

  def get_slot_names(self) -> list[str]:
    names = dict.fromkeys(name for _, name in self._state.slots)
    return self._visible_slot_names(list(names))

  def _create_or_restore_slot_variable(
    self, slot_variable_position: Any, slot_name: str, variable: tf.Variable
  ) -> tf.Variable:
    """Returns a slot for TensorFlow to read a checkpoint's value into."""
    key = (self._var_key(variable), slot_name)
    if key not in self._state.slots:
      self.add_slot(
        variable, slot_name, shape=slot_variable_position.value_shape()
      )
      self._state.unordered.add(key)
    return self.get_slot(variable, slot_name)

  @property
  def variables(self) -> interface.CallableList:
    return interface.CallableList(
      [*self._variables, *self._state.slots.values()]
    )

  @property
  def _weights(self) -> list[keras.Variable]:
    """A copy of `weights`, to which Keras 2's subclasses append their own.

    `add_weight` has recorded those already.
    """
    return self.weights

  @property
  def weights(self) -> list[keras.Variable]:
    return self.variables()

  def set_weights(self, weights: Sequence[np.ndarray]) -> None:
    if optimizer_state.reading_h5.get():
      return
    expected = [tuple(variable.shape) for variable in self.variables]
    given = [np.shape(weight) for weight in weights]
    if given != expected:
      raise ValueError(
        f"`weights` must have the shapes {expected}, but has {given}. An "
        "optimizer has slots only after its first step, or `build`."
      )
    for variable, weight in zip(self.variables, weights):
      variable.assign(weight)

  def get_config(self) -> _typing.Config:
    clips = {clip: getattr(self, clip) for clip in _CLIPS}
    options = {
      key: getattr(self, key)
      for key, default in _KERAS_3_OPTIONS.items()
      if key != "weight_decay" and getattr(self, key) != default
    }
    return {
      "name": self.name,
      **{clip: value for clip, value in clips.items() if value is not None},
      **options,
      **self._weight_decay_config(),
    }

  @classmethod
  def from_config(
    cls, config: _typing.Config, custom_objects: dict[str, Any] | None = None
  ) -> Optimizer:
    """Makes an optimizer from a config that either Keras wrote."""
    rate = config.get("learning_rate")
    # Keras 2's config of a schedule names no module.
    if isinstance(rate, dict) and "module" not in rate:
      rate = keras.optimizers.schedules.deserialize(rate, custom_objects)
      config = {**config, "learning_rate": rate}
    return super().from_config(config, custom_objects)
