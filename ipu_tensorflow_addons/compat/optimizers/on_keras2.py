"""The little that Keras 2's optimizer lacks."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat.saving import (
  optimizer_slots,
  optimizer_state,
  optimizer_stores,
)

# Keras 2.11 moved these classes.
stock = getattr(keras.optimizers, "legacy", keras.optimizers)


def with_exclusion_method(patterns: Any, optimizer: Any) -> Any:
  """Returns the patterns, since Keras 2's optimizer has no such method."""
  return patterns


class Optimizer(
  optimizer_stores.WithStore,
  optimizer_slots.WithAnySlots,
  stock.Optimizer,  # type: ignore[name-defined]
):
  """Keras 2's optimizer, with slots of any dtype."""

  def add_slot(
    self,
    var: tf.Variable,
    slot_name: str,
    initializer: Any = "zeros",
    shape: Any = None,
    dtype: Any = None,
  ) -> tf.Variable:
    with optimizer_slots.making_variables_of(dtype):
      slot = super().add_slot(var, slot_name, initializer, shape)
    self._record_slot(var, slot_name, slot)
    return slot

  def get_slot_names(self) -> list[str]:
    return self._visible_slot_names(super().get_slot_names())

  def _weight_key(self, var: tf.Variable) -> str:
    if hasattr(var, "_distributed_container"):
      var = var._distributed_container()
    return var._shared_name if var._in_graph_mode else var._unique_id

  def _variable_name(self, var: tf.Variable) -> str:
    return getattr(var, "_name_with_layer", var.name)

  def _scheduled_rate(self, step: tf.Tensor) -> tf.Tensor:
    rate = self._get_hyper("learning_rate", step.dtype)
    if isinstance(rate, keras.optimizers.schedules.LearningRateSchedule):
      return tf.cast(rate(step), step.dtype)
    return rate

  def _use_weight_decay(self, variable: tf.Variable) -> bool:
    return True

  def _prepare(self, var_list: Any) -> Any:
    self._check_can_train()
    return super()._prepare(var_list)

  def get_config(self) -> dict[str, Any]:
    self._maybe_initialize_trackable()
    if self._deferred_dependencies:  # A checkpoint's values wait for variables.
      optimizer_state.create_scalars(self)
    return super().get_config()

  def set_weights(self, weights: Any) -> None:
    if not optimizer_state.reading_h5.get():
      super().set_weights(weights)
