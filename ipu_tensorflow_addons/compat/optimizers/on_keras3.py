"""Keras 2's optimizer interface, as a Keras 3 optimizer."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Callable, List, Sequence, Tuple

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import models
from ipu_tensorflow_addons.compat.optimizers import update_step, weight_decay
from ipu_tensorflow_addons.compat.saving import (
  optimizer_slots,
  optimizer_state,
  optimizer_stores,
)

_Pairs = List[Tuple[Any, tf.Variable]]

_CLIPS = ("clipvalue", "clipnorm", "global_clipnorm")
_KERAS_2_OPTIONS = (*_CLIPS, "decay", "lr")
# Each with its default.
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
  """Keras and TensorFlow do not look in here, so nothing is saved twice."""

  slots: dict[tuple[str, str], keras.Variable] = dataclasses.field(
    default_factory=dict
  )
  weights: dict[str, Any] = dataclasses.field(default_factory=dict)
  # Slots that a checkpoint made, in an order of its own.
  unordered: set[tuple[str, str]] = dataclasses.field(default_factory=set)


class _Variables(list):
  """`variables` is a method in Keras 2, and a list in Keras 3."""

  def __call__(self) -> list[keras.Variable]:
    return list(self)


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
    gradient_aggregator: Callable[[_Pairs], _Pairs] | None = None,
    gradient_transformers: Sequence[Callable[[_Pairs], _Pairs]] | None = None,
    **kwargs: Any,
  ) -> None:
    for key, value in kwargs.items():
      if key not in (*_KERAS_2_OPTIONS, *_KERAS_3_OPTIONS):
        raise TypeError(
          f"Unexpected keyword argument passed to optimizer: {key}"
        )
      if key in _KERAS_2_OPTIONS and value is not None and value < 0:
        raise ValueError(f"`{key}` must not be negative, but is {value}.")
    if None not in (kwargs.get("clipnorm"), kwargs.get("global_clipnorm")):
      raise ValueError("Give either `clipnorm` or `global_clipnorm`, not both.")

    # Not super(): stock Adam and SGD are bases only for `isinstance`'s sake. A
    # function for the rate keeps Keras from making a variable beside ours.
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
    self._delete_tracking("_iterations")
    self._track_trackable(self._iterations, "iter")

  def _check_super_called(self) -> None:
    """Keras 2 lets a subclass set attributes before it calls `__init__`."""

  def build(self, variables: Sequence[Any]) -> None:
    self._create_all_weights(variables)

  def apply(self, grads: Any, trainable_variables: Any = None) -> None:
    self._check_can_train()
    if trainable_variables is not None:
      trainable_variables = list(trainable_variables)
      if self.built:  # Keras 2 takes new variables at any step.
        self._create_all_weights(trainable_variables)
    super().apply(grads, trainable_variables)

  def _create_all_weights(self, var_list: Sequence[Any]) -> None:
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

  def _stored_variables(self) -> list[Any]:
    """Returns the variables that it trained, by a checkpoint that was read."""
    waiting = getattr(self._trainable_variables, "_deferred_dependencies", {})
    positions = [waiting[index][-1] for index in sorted(waiting, key=int)]
    found = [
      p.checkpoint.object_by_proto_id.get(p._proto_id) for p in positions
    ]
    return [] if any(variable is None for variable in found) else found

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    pass

  def _variable_name(self, var: tf.Variable) -> str:
    weight = self._state.weights.get(self._var_key(var), var)
    return getattr(weight, "path", weight.name)

  def _weight_key(self, var: Any) -> str:
    return self._var_key(var)

  def _strategy_scope(self) -> Any:
    if tf.distribute.has_strategy():  # A replica cannot enter it again.
      return contextlib.nullcontext()
    return self._distribution_strategy.scope()

  def add_slot(
    self,
    var: tf.Variable,
    slot_name: str,
    initializer: Any = "zeros",
    shape: Any = None,
    dtype: Any = None,
  ) -> tf.Variable:
    weight = self._state.weights.setdefault(self._var_key(var), var)
    var, slots = models.variable(var), self._state.slots
    key = (self._var_key(var), slot_name)
    slot = slots.pop(key) if key in self._state.unordered else slots.get(key)
    self._state.unordered.discard(key)
    if slot is None:
      if not self._distribution_strategy.extended.variable_created_in_scope(
        var
      ):
        raise ValueError(
          f"The optimizer's scope is different from the scope of {var.name}. "
          "Make the optimizer in the scope that the model was made in."
        )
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
      # h5 files need unique paths, which a model's variables may not have.
      name = self._variable_name(var).partition(":")[0]
      is_taken = any(s.path == f"{name}/{slot_name}" for s in slots.values())
      slot._path = f"{name}{f'_{len(slots)}' if is_taken else ''}/{slot_name}"
    slots[key] = slot
    self._record_slot(weight, slot_name, models.variable(slot))
    return models.variable(slot)

  def add_weight(
    self,
    name: str,
    shape: Any,
    dtype: Any = None,
    initializer: Any = "zeros",
    **_: Any,
  ) -> tf.Variable:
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
    """TensorFlow calls this as it reads a checkpoint."""
    key = (self._var_key(variable), slot_name)
    if key not in self._state.slots:
      self.add_slot(
        variable, slot_name, shape=slot_variable_position.value_shape()
      )
      self._state.unordered.add(key)
    return self.get_slot(variable, slot_name)

  @property
  def variables(self) -> _Variables:
    return _Variables([*self._variables, *self._state.slots.values()])

  @property
  def _weights(self) -> list[Any]:
    """Subclasses append to this what `add_weight` has recorded already."""
    return self.weights

  @property
  def weights(self) -> list[keras.Variable]:
    return self.variables()

  def get_weights(self) -> list[Any]:
    return [variable.numpy() for variable in self.variables]

  def set_weights(self, weights: Sequence[Any]) -> None:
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

  def get_config(self) -> dict[str, Any]:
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
    cls, config: dict[str, Any], custom_objects: Any = None
  ) -> Optimizer:
    """Also takes Keras 2's config of a schedule, which names no module."""
    rate = config.get("learning_rate")
    if isinstance(rate, dict) and "module" not in rate:
      rate = keras.optimizers.schedules.deserialize(rate, custom_objects)
      config = {**config, "learning_rate": rate}
    return super().from_config(config, custom_objects)
