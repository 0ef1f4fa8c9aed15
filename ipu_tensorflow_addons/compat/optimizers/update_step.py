"""Makes the step of a Keras 3 optimizer out of the hooks of Keras 2's."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import models, tf_internals
from ipu_tensorflow_addons.compat.optimizers import hyperparameters, interface
from ipu_tensorflow_addons.compat.optimizers.interface import (
  ApplyState,
  Gradient,
  GradientsAndVariables,
)


class _Step(NamedTuple):
  """What the updates of all the variables share in one step."""

  rate: _typing.TensorLike
  apply_state: ApplyState


def _is_enabled(clip: float | tf.Tensor | None) -> bool:
  return clip is not None and (tf.is_tensor(clip) or clip > 0)


class WithHooks(hyperparameters.WithHypers):
  """An optimizer that calls each of Keras 2's hooks when Keras 2 would.

  A step runs them in this order:

  1. `_prepare_local`, for each device and dtype.
  2. `_transform_unaggregated_gradients` and `_aggregate_gradients`.
  3. `_transform_gradients`, which clips and runs the `gradient_transformers`.
  4. `_resource_apply_dense` or `_resource_apply_sparse`, for each variable.
  """

  _step: _Step | None = None
  gradient_aggregator: interface.GradientTransformer

  def scale_loss(self, loss: tf.Tensor) -> tf.Tensor:
    """Runs `_transform_loss` too, since Keras 3's `fit` skips `minimize`."""
    interface.refuse_uncalled_overrides(self, WithHooks)
    return super().scale_loss(self._transform_loss(loss))

  # From the gradients to those that are applied.

  def apply_gradients(
    self,
    grads_and_vars: Iterable[tuple[Gradient, _typing.Variable]],
    name: str | None = None,
    experimental_aggregate_gradients: bool = True,
  ) -> Any:
    """Takes one step with these gradients.

    Args:
      grads_and_vars: Pairs of a gradient and its variable.
      name: Ignored.
      experimental_aggregate_gradients: Whether to sum the gradients over the
        replicas. Pass False if they have been summed already.
    """
    with interface.aggregating(self, experimental_aggregate_gradients):
      return super().apply_gradients(grads_and_vars)

  def _clip_gradients(self, grads: Sequence[Gradient]) -> Sequence[Gradient]:
    """Leaves clipping until after aggregation, when Keras 2 does it."""
    return grads

  def _transform_unaggregated_gradients(
    self, grads_and_vars: GradientsAndVariables
  ) -> GradientsAndVariables:
    return grads_and_vars

  def _aggregate_gradients(
    self, grads_and_vars: GradientsAndVariables
  ) -> GradientsAndVariables:
    return self.gradient_aggregator(grads_and_vars)

  def _transform_gradients(
    self, grads_and_vars: GradientsAndVariables
  ) -> GradientsAndVariables:
    gradients, variables = map(list, zip(*grads_and_vars))
    if _is_enabled(self.clipvalue):
      gradients = [
        tf.clip_by_value(g, -self.clipvalue, self.clipvalue) for g in gradients
      ]
    if _is_enabled(self.clipnorm):
      gradients = [tf.clip_by_norm(g, self.clipnorm) for g in gradients]
    if _is_enabled(self.global_clipnorm):
      gradients, _ = tf.clip_by_global_norm(gradients, self.global_clipnorm)
    return interface.run_gradient_transformers(
      self, list(zip(gradients, variables))
    )

  # The update.

  def _backend_update_step(
    self,
    grads: Sequence[Gradient],
    trainable_variables: Sequence[_typing.Variable],
    learning_rate: _typing.TensorLike,
  ) -> None:
    """Updates all the variables. Keras 3 calls this once in each step."""
    variables = [models.variable(weight) for weight in trainable_variables]
    step = self._prepare_step(learning_rate, variables)
    grads_and_vars = list(zip(grads, variables))
    if not self._skips_aggregation:
      grads_and_vars = self._transform_unaggregated_gradients(grads_and_vars)
      grads_and_vars = self._aggregate_gradients(grads_and_vars)
    grads_and_vars = self._transform_gradients(grads_and_vars)

    def update(variable: tf.Variable, gradient: Gradient) -> None:
      with self._during(step):
        self.update_step(gradient, variable, learning_rate)

    def update_all(
      strategy: tf.distribute.Strategy, grads_and_vars: GradientsAndVariables
    ) -> None:
      for gradient, variable in grads_and_vars:
        strategy.extended.update(
          variable, update, args=(gradient,), group=False
        )

    tf_internals.maybe_merge_call(
      update_all, tf.distribute.get_strategy(), grads_and_vars
    )

  def update_step(
    self,
    gradient: Gradient,
    variable: _typing.Variable,
    learning_rate: _typing.TensorLike,
  ) -> None:
    """Updates one variable. A subclass may pass on a rate of its own."""
    var, step = models.variable(variable), self._step
    if step is None or learning_rate is not step.rate:
      step = self._prepare_step(learning_rate, [var])
    with self._during(step):
      if isinstance(gradient, tf.IndexedSlices):
        self._resource_apply_sparse_duplicate_indices(
          gradient.values, var, gradient.indices, apply_state=step.apply_state
        )
      else:
        interface.call_hook(
          self._resource_apply_dense,
          gradient,
          var,
          apply_state=step.apply_state,
        )

  def _resource_apply_sparse_duplicate_indices(
    self,
    grad: tf.Tensor,
    handle: tf.Variable,
    indices: tf.Tensor,
    apply_state: ApplyState | None = None,
  ) -> Any:
    rows = interface.with_unique_rows(tf.IndexedSlices(grad, indices))
    return interface.call_hook(
      self._resource_apply_sparse,
      rows.values,
      handle,
      rows.indices,
      apply_state=apply_state,
    )

  def _resource_scatter_add(
    self, x: tf.Variable, i: tf.Tensor, v: tf.Tensor
  ) -> tf.Tensor:
    """Adds `v` to the rows `i` of `x`, and returns the new value of `x`."""
    return tf.identity(x.scatter_add(tf.IndexedSlices(v, i)))

  def _resource_scatter_update(
    self, x: tf.Variable, i: tf.Tensor, v: tf.Tensor
  ) -> tf.Tensor:
    """Sets the rows `i` of `x` to `v`, and returns the new value of `x`."""
    return tf.identity(x.scatter_update(tf.IndexedSlices(v, i)))

  # What the updates of one step share.

  @contextlib.contextmanager
  def _during(self, step: _Step) -> Iterator[None]:
    """Makes `step` the step under way, out of sight of Keras's tracking."""
    outer = self._step
    self.__dict__["_step"] = step
    try:
      yield
    finally:
      self.__dict__["_step"] = outer

  def _prepare_step(
    self, rate: _typing.TensorLike, variables: Sequence[tf.Variable]
  ) -> _Step:
    """Runs `_prepare`, with `rate` as the rate that its hooks see."""
    with self._during(_Step(rate, {})):
      return _Step(rate, self._prepare(variables))

  def _scheduled_rate(self, step: tf.Tensor) -> tf.Tensor:
    if self._step is None:
      return super()._scheduled_rate(step)
    # Keras 3 has called the schedule before a step reaches us.
    return tf.cast(self._step.rate, step.dtype)

  def _prepare(self, var_list: Sequence[tf.Variable]) -> ApplyState:
    apply_state: ApplyState = {
      (device, var.dtype.base_dtype): {}
      for var in var_list
      for device in getattr(var, "_devices", [var.device])
    }
    for device, dtype in apply_state:
      self._prepare_local(device, dtype, apply_state)
    return apply_state

  def _prepare_local(
    self, var_device: str, var_dtype: tf.DType, apply_state: ApplyState
  ) -> None:
    if "learning_rate" in self._hyper:
      apply_state[var_device, var_dtype]["lr_t"] = self._decayed_lr(var_dtype)

  def _fallback_apply_state(
    self, var_device: str, var_dtype: tf.DType
  ) -> dict[str, Any]:
    """Returns the coefficients for a hook that was given no `apply_state`."""
    apply_state: ApplyState = {(var_device, var_dtype): {}}
    self._prepare_local(var_device, var_dtype, apply_state)
    return apply_state[var_device, var_dtype]
