"""Keras 2's optimizer interface, as a Keras 3 optimizer."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import warnings
from typing import Any, Callable, Iterable, List, Sequence, Tuple

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import keras3_hypers

_Pairs = List[Tuple[Any, tf.Variable]]

_CLIPS = ("clipvalue", "clipnorm", "global_clipnorm")
_KERAS_2_OPTIONS = (*_CLIPS, "decay", "lr")
_KERAS_3_OPTIONS = (
  "weight_decay",
  "use_ema",
  "ema_momentum",
  "ema_overwrite_frequency",
  "loss_scale_factor",
  "gradient_accumulation_steps",
)


@dataclasses.dataclass
class _State:
  """Keras and TensorFlow do not look in here, so nothing is saved twice."""

  slots: dict[tuple[str, str], keras.Variable] = dataclasses.field(
    default_factory=dict
  )
  paths: dict[str, str] = dataclasses.field(default_factory=dict)
  # Slots that a checkpoint made, in an order of its own.
  unordered: set[tuple[str, str]] = dataclasses.field(default_factory=set)
  # Weights from an h5 file, which wait for their slots to be made.
  pending: list[keras.Variable] | None = None
  # Those of Keras 3's options that were given. A subclass may reuse the names.
  options: dict[str, Any] = dataclasses.field(default_factory=dict)


class _Variables(list):
  """`variables` is a method in Keras 2, and a list in Keras 3."""

  def __call__(self) -> list[keras.Variable]:
    return list(self)


def _raw(variable: Any) -> tf.Variable:
  """Keras 2's hooks take TensorFlow's variables."""
  return variable._value if isinstance(variable, keras.Variable) else variable


def with_unique_rows(gradient: Any) -> Any:
  """Sums the slices of a sparse gradient that are for the same row."""
  if not isinstance(gradient, tf.IndexedSlices):
    return gradient
  rows, places = tf.unique(gradient.indices)
  values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
  return tf.IndexedSlices(values, rows, gradient.dense_shape)


class Optimizer(keras3_hypers.WithHypers):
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
    keras.optimizers.Optimizer.__init__(
      self, learning_rate=lambda: 0.0, name=name, **options
    )
    self._state = _State(options=options)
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

  # Slots and weights.

  def build(self, variables: Sequence[Any]) -> None:
    if not self.built:
      keras.optimizers.Optimizer.build(self, variables)
    self._create_all_weights(variables)

  def _check_variables_are_known(self, variables: Sequence[Any]) -> None:
    """Keras 2 takes new variables at any step."""
    if any(self._var_key(v) not in self._state.paths for v in variables):
      if any(self._state.options.values()):
        super()._check_variables_are_known(variables)
      if not self._state.paths and self._state.pending is None:
        warnings.warn(
          f"{self.name} starts afresh: Keras 3 restores no state from an h5 "
          "file for an optimizer with loss scaling. Save as .keras.",
          stacklevel=2,
        )
      self._create_all_weights(variables)

  def _create_all_weights(self, var_list: Sequence[Any]) -> None:
    for variable in var_list:
      path = getattr(variable, "path", variable.name)
      self._state.paths[self._var_key(variable)] = path
    with tf.init_scope():
      self._create_slots([_raw(variable) for variable in var_list])
      pending, self._state.pending = self._state.pending, None
      if pending:  # One that was saved before its first step has none.
        self.set_weights([v.numpy() for v in (self._iterations, *pending)])

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    pass

  def _variable_name(self, var: tf.Variable) -> str:
    return self._state.paths.get(self._var_key(var), var.name)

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
    var, slots = _raw(var), self._state.slots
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
    return _raw(slot)

  def add_weight(
    self,
    name: str,
    shape: Any,
    dtype: Any = None,
    initializer: Any = "zeros",
    **_: Any,
  ) -> tf.Variable:
    dtype = tf.as_dtype(dtype or tf.float32).name
    return _raw(self.add_variable(shape, initializer, dtype, name=name))

  def get_slot(self, var: tf.Variable, slot_name: str) -> tf.Variable:
    return _raw(self._state.slots[self._var_key(var), slot_name])

  def get_slot_names(self) -> list[str]:
    return list(dict.fromkeys(name for _, name in self._state.slots))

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
    if self._state.pending is not None:
      return _Variables([self._iterations, *self._state.pending])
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
    if self.built and not self._state.paths:
      # Keras 3's reader of h5 files builds optimizers for no variables.
      step, *arrays = map(np.array, weights)
      self._iterations.assign(step)
      self._state.pending = [
        keras.Variable(array, dtype=array.dtype.name, name=f"pending_{index}")
        for index, array in enumerate(arrays)
      ]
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

  # A step.

  def _apply_weight_decay(self, variables: Any) -> None:
    if "weight_decay" in self._state.options:
      super()._apply_weight_decay(variables)

  def _resource_scatter_add(self, x: tf.Variable, i: Any, v: Any) -> tf.Tensor:
    return tf.identity(x.scatter_add(tf.IndexedSlices(v, i)))

  def _resource_scatter_update(
    self, x: tf.Variable, i: Any, v: Any
  ) -> tf.Tensor:
    return tf.identity(x.scatter_update(tf.IndexedSlices(v, i)))

  def minimize(
    self,
    loss: Any,
    var_list: Any,
    grad_loss: Any = None,
    name: str | None = None,
    tape: tf.GradientTape | None = None,
  ) -> Any:
    if not callable(loss) and tape is None:
      raise ValueError("`tape` is required when `loss` is a tensor.")
    tape = tape or tf.GradientTape()
    if callable(loss):
      with tape:
        if not callable(var_list):
          tape.watch([_raw(v) for v in tf.nest.flatten(var_list)])
        loss = loss()
    variables = tf.nest.flatten(var_list() if callable(var_list) else var_list)
    gradients = tape.gradient(loss, variables, grad_loss)
    return self.apply_gradients(zip(gradients, variables), name=name)

  def apply_gradients(
    self,
    grads_and_vars: Iterable[Any],
    name: str | None = None,
    experimental_aggregate_gradients: bool = True,
  ) -> Any:
    aggregator = self.gradient_aggregator
    if not experimental_aggregate_gradients:
      self.gradient_aggregator = list
    try:
      return super().apply_gradients(grads_and_vars)
    finally:
      self.gradient_aggregator = aggregator

  def _clip_gradients(self, grads: Any) -> Any:
    """Keras 2 clips after it aggregates, in `_transform_gradients`."""
    return grads

  def _transform_gradients(self, grads_and_vars: _Pairs) -> _Pairs:
    gradients, variables = map(list, zip(*grads_and_vars))
    if self.clipvalue is not None:
      gradients = [
        tf.clip_by_value(g, -self.clipvalue, self.clipvalue) for g in gradients
      ]
    if self.clipnorm is not None:
      gradients = [tf.clip_by_norm(g, self.clipnorm) for g in gradients]
    if self.global_clipnorm is not None:
      gradients, _ = tf.clip_by_global_norm(gradients, self.global_clipnorm)
    grads_and_vars = list(zip(gradients, variables))
    for transform in self.gradient_transformers:
      grads_and_vars = list(transform(grads_and_vars))
    return grads_and_vars

  def _backend_update_step(
    self, grads: Any, trainable_variables: Any, learning_rate: Any
  ) -> None:
    variables = [_raw(variable) for variable in trainable_variables]
    apply_state = self._prepare(variables)
    pairs = self._transform_gradients(
      self.gradient_aggregator(list(zip(grads, variables)))
    )

    def update_all(strategy: tf.distribute.Strategy, pairs: _Pairs) -> None:
      for gradient, variable in pairs:
        strategy.extended.update(
          variable, self._update, args=(gradient, apply_state), group=False
        )

    tf.__internal__.distribute.interim.maybe_merge_call(
      update_all, tf.distribute.get_strategy(), pairs
    )

  def _update(self, var: tf.Variable, gradient: Any, apply_state: Any) -> None:
    if isinstance(gradient, tf.IndexedSlices):
      rows = with_unique_rows(gradient)
      hook = self._resource_apply_sparse
      arguments = [rows.values, var, rows.indices]
    else:
      hook, arguments = self._resource_apply_dense, [gradient, var]
    takes_state = "apply_state" in inspect.signature(hook).parameters
    hook(*arguments, **({"apply_state": apply_state} if takes_state else {}))

  def _prepare(self, var_list: Sequence[tf.Variable]) -> dict[Any, Any]:
    apply_state: dict[Any, Any] = {
      (var.device, var.dtype.base_dtype): {} for var in var_list
    }
    for device, dtype in apply_state:
      self._prepare_local(device, dtype, apply_state)
    return apply_state

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: Any
  ) -> None:
    if "learning_rate" in self._hyper:
      apply_state[var_device, var_dtype]["lr_t"] = self._decayed_lr(var_dtype)

  def _fallback_apply_state(self, var_device: str, var_dtype: tf.DType) -> Any:
    apply_state: dict[Any, Any] = {(var_device, var_dtype): {}}
    self._prepare_local(var_device, var_dtype, apply_state)
    return apply_state[var_device, var_dtype]

  def get_config(self) -> dict[str, Any]:
    clips = {clip: getattr(self, clip) for clip in _CLIPS}
    return {
      "name": self.name,
      **{clip: value for clip, value in clips.items() if value is not None},
      **self._state.options,
    }
