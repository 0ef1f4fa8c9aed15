"""Adds to Keras 2's optimizer the little that `base.Optimizer` needs."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat.optimizers import interface
from ipu_tensorflow_addons.compat.saving import (
  optimizer_slots,
  optimizer_state,
  optimizer_stores,
)

# Keras 2.11 moved these classes.
stock = getattr(keras.optimizers, "legacy", keras.optimizers)


def with_exclusion_method(
  patterns: Sequence[str] | None, optimizer: _typing.Optimizer
) -> Any:
  """Returns the patterns as they are, since Keras 2 has no such method.

  See `weight_decay.with_exclusion_method` for Keras 3.
  """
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
    initializer: _typing.Initializer | tf.Tensor = "zeros",
    shape: _typing.ShapeLike | None = None,
    dtype: tf.DType | None = None,
  ) -> tf.Variable:
    """Returns a variable's slot, making it if there is none."""
    with optimizer_slots.making_variables_of(dtype):
      slot = super().add_slot(var, slot_name, initializer, shape)
    self._record_slot(var, slot_name, slot)
    return slot

  def get_slot_names(self) -> list[str]:
    return self._visible_slot_names(super().get_slot_names())

  def _weight_key(self, var: tf.Variable) -> str:
    """Returns the key under which Keras keeps a variable's slots."""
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

  def _decayed_lr(self, var_dtype: tf.DType) -> tf.Tensor:
    return interface.decayed_learning_rate(self, var_dtype)

  def _use_weight_decay(self, variable: tf.Variable) -> bool:
    return True

  def _prepare(self, var_list: Sequence[tf.Variable]) -> interface.ApplyState:
    self._check_can_train()
    return super()._prepare(var_list)

  def get_config(self) -> _typing.Config:
    self._maybe_initialize_trackable()
    if self._deferred_dependencies:  # A checkpoint's values wait for variables.
      optimizer_state.create_scalars(self)
    return super().get_config()

  def set_weights(self, weights: Sequence[np.ndarray]) -> None:
    if not optimizer_state.reading_h5.get():
      super().set_weights(weights)
