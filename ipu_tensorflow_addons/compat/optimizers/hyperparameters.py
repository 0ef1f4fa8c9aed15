"""Keeps a Keras 3 optimizer's hyperparameters as Keras 2 does."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import keras_internals, serialization
from ipu_tensorflow_addons.compat.optimizers import interface

_Schedule = keras.optimizers.schedules.LearningRateSchedule


class WithHypers(interface.Keras2Methods, keras.optimizers.Optimizer):
  """An optimizer whose hyperparameters can change after a step is traced.

  `_set_hyper` puts a number in a variable, and keeps a tensor, a schedule or a
  function as it is. Each is then an attribute, but none is among `variables`.
  """

  @property
  def _hyper(self) -> dict[str, Any]:
    # Unlike an attribute, this is hidden from what tracks variables.
    return self.__dict__.setdefault("_hypers", {})

  def _set_hyper(self, name: str, value: Any) -> None:
    """Adds a hyperparameter, or gives one a new value."""
    is_number = not (callable(value) or tf.is_tensor(value))
    current = self._hyper.get(name)
    if isinstance(current, tf.Variable) and not callable(value):
      current.assign(tf.cast(value, current.dtype))
      return
    if is_number and callable(current) and self.built:
      # A step that has been traced would go on calling it.
      raise TypeError(
        f"`{name}` is a schedule or a function, so it cannot be set to a "
        "number. Give the constructor a number."
      )
    self.__dict__.pop(name, None)  # Such as Keras 3's own `weight_decay`.
    if is_number and not isinstance(value, keras_internals.Variable):
      with tf.init_scope():
        value = tf.Variable(
          tf.cast(value, tf.float32),
          trainable=False,
          name=name,
          aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
        )
    if isinstance(value, tf.Variable):
      self._track_trackable(value, name, overwrite=True)
    self._hyper[name] = value

  def _get_hyper(self, name: str, dtype: tf.DType | None = None) -> Any:
    """Returns a hyperparameter's value. A schedule is returned uncalled."""
    value = self._hyper[name]
    if isinstance(value, _Schedule):
      return value
    value = value() if callable(value) else value
    return tf.cast(value, dtype) if dtype else value

  def _serialize_hyperparameter(self, name: str) -> Any:
    return serialization.plain(self._get_hyper(name))

  def __getattr__(self, name: str) -> Any:
    if name not in self._hyper:
      raise AttributeError(f"{type(self).__name__!r} has no attribute {name!r}")
    return self._get_hyper(name)

  def __setattr__(self, name: str, value: Any) -> None:
    if name in self._hyper:
      self._set_hyper(name, value)
    else:
      super().__setattr__(name, value)

  def _get_current_learning_rate(self) -> _typing.TensorLike:
    """Returns the value of Keras 3's `learning_rate` property."""
    if "learning_rate" not in self._hyper:
      return 0.0
    rate = self._get_hyper("learning_rate")
    if not isinstance(rate, _Schedule):
      return rate
    # Keras 2's schedules take a float. Keras 3's count accumulated steps too.
    return rate(tf.cast(self._iterations, tf.float32))
