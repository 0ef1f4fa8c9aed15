"""An optimizer as users write them, with Keras 2's hooks."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

from ipu_tensorflow_addons.keras import optimizers


@tf.keras.utils.register_keras_serializable("Conformance")
class HeavyBall(optimizers.IpuOptimizerBase):
  """Gradient descent with momentum."""

  def __init__(
    self,
    learning_rate: float = 0.01,
    friction: float = 0.1,
    name: str = "HeavyBall",
    **kwargs: Any,
  ) -> None:
    super().__init__(name, **kwargs)
    self._set_hyper("learning_rate", learning_rate)
    self._set_hyper("friction", friction)

  def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
    for var in var_list:
      self.add_slot(var, "velocity")

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: Any
  ) -> None:
    super()._prepare_local(var_device, var_dtype, apply_state)
    friction = self._get_hyper("friction", var_dtype)
    apply_state[var_device, var_dtype]["momentum"] = 1 - friction

  def _resource_apply_dense(
    self, grad: tf.Tensor, var: tf.Variable, apply_state: Any = None
  ) -> tf.Operation:
    coefficients = apply_state[var.device, var.dtype.base_dtype]
    return tf.raw_ops.ResourceApplyKerasMomentum(
      var=var.handle,
      accum=self.get_slot(var, "velocity").handle,
      lr=coefficients["lr_t"],
      grad=grad,
      momentum=coefficients["momentum"],
      use_locking=self._use_locking,
    )

  def get_config(self) -> dict[str, Any]:
    return {
      **super().get_config(),
      "learning_rate": self._serialize_hyperparameter("learning_rate"),
      "friction": self._serialize_hyperparameter("friction"),
    }
