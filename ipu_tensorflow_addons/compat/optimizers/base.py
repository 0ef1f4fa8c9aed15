"""Keras 2's optimizer interface, on whichever Keras is installed.

`stock` is the namespace of Keras's own optimizers that go with `Optimizer`.
"""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf
from tensorflow import keras

from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.optimizers import interface
from ipu_tensorflow_addons.compat.saving import (
  optimizer_files,
  optimizer_loss_scale,
  optimizer_slots,
  optimizer_stores,
)

if KERAS_3:
  from ipu_tensorflow_addons.compat.optimizers import on_keras3, weight_decay

  _Optimizer: Any = on_keras3.Optimizer
  stock = keras.optimizers
  with_exclusion_method = weight_decay.with_exclusion_method
else:
  from ipu_tensorflow_addons.compat.optimizers import on_keras2

  _Optimizer = on_keras2.Optimizer
  stock = on_keras2.stock
  with_exclusion_method = on_keras2.with_exclusion_method

patching.apply(
  optimizer_files, optimizer_loss_scale, optimizer_slots, optimizer_stores
)


class Optimizer(_Optimizer):
  """An optimizer with Keras 2's hooks, which behaves alike on either Keras.

  Sparse gradients are made dense, unless a subclass has its own
  `_resource_apply_sparse`. Besides Keras 2's methods, subclasses can use these:

  - `add_slot` also takes a dtype, and `_add_slots` adds several.
  - `_step_state` gives what `_prepare_local` prepared for a variable.
  - `_variable_name` gives a variable's name with its layer's.
  - `_scheduled_rate` gives the learning rate of the step under way.
  - `_use_weight_decay` says whether a variable decays.
  """

  def _add_slots(self, var_list: Sequence[tf.Variable], *names: str) -> None:
    """Gives each variable a slot of each name, in Keras 2's order."""
    for name in names:
      for var in var_list:
        self.add_slot(var, name)

  def _step_state(
    self, var: tf.Variable, apply_state: interface.ApplyState | None
  ) -> dict[str, Any]:
    """Returns this step's coefficients for a variable's device and dtype."""
    key = (var.device, var.dtype.base_dtype)
    return (apply_state or {}).get(key) or self._fallback_apply_state(*key)

  def _transform_gradients(
    self, grads_and_vars: interface.GradientsAndVariables
  ) -> interface.GradientsAndVariables:
    """Makes gradients dense if need be, and clips them in a wide dtype."""
    # This comes before clipping, which would miscount a row that comes twice.
    if type(self)._resource_apply_sparse is Optimizer._resource_apply_sparse:
      grads_and_vars = [(tf.convert_to_tensor(g), v) for g, v in grads_and_vars]
    if self.clipnorm is None and self.global_clipnorm is None:
      return super()._transform_gradients(grads_and_vars)
    # A sum of squares soon leaves the range of float16.
    clipped = super()._transform_gradients(
      [(tf.cast(g, interface.widened(g.dtype)), v) for g, v in grads_and_vars]
    )
    dtypes = {v.ref(): g.dtype for g, v in grads_and_vars}
    return [(tf.cast(g, dtypes.get(v.ref(), g.dtype)), v) for g, v in clipped]

  def _resource_apply_dense(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    apply_state: interface.ApplyState | None = None,
  ) -> Any:
    raise NotImplementedError("Must be implemented in subclasses.")

  def _resource_apply_sparse(
    self,
    grad: tf.Tensor,
    var: tf.Variable,
    indices: tf.Tensor,
    apply_state: interface.ApplyState | None = None,
  ) -> Any:
    """Applies a gradient that a transformer made sparse, as a dense one."""
    dense = tf.convert_to_tensor(tf.IndexedSlices(grad, indices, tf.shape(var)))
    return self._resource_apply_dense(dense, var, apply_state)
