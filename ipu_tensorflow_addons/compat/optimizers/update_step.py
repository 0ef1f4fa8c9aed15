"""A step of a Keras 3 optimizer, made of the hooks of Keras 2's."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Iterable, Iterator, List, NamedTuple, Sequence, Tuple

import tensorflow as tf

from ipu_tensorflow_addons.compat import models
from ipu_tensorflow_addons.compat.optimizers import hyperparameters

Pairs = List[Tuple[Any, tf.Variable]]

# Keras 2's `fit` gets its gradients through these, and Keras 3's does not.
_NOT_CALLED_BY_FIT = ("minimize", "_compute_gradients", "_get_gradients")


class _Step(NamedTuple):
  rate: Any
  apply_state: dict[Any, Any]


def with_unique_rows(gradient: Any) -> Any:
  """Sums the slices of a sparse gradient that are for the same row."""
  if not isinstance(gradient, tf.IndexedSlices):
    return gradient
  rows, places = tf.unique(gradient.indices)
  values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
  return tf.IndexedSlices(values, rows, gradient.dense_shape)


def refuse_if_bypassed(optimizer: Any, base: type) -> None:
  """Raises if a subclass of `base` has its own way of getting gradients."""
  for name in _NOT_CALLED_BY_FIT:
    if getattr(type(optimizer), name, None) is not getattr(base, name, None):
      raise NotImplementedError(
        f"{type(optimizer).__name__} overrides `{name}`, which Keras 3's `fit` "
        "never calls. Override `apply_gradients`, call `minimize` from the "
        "model's own `train_step`, or use Keras 2."
      )


def gradients_of(
  optimizer: Any, loss: Any, var_list: Any, grad_loss: Any, tape: Any
) -> Pairs:
  """Returns the gradients for `minimize`, scaled as `apply` expects them."""
  if not callable(loss) and tape is None:
    raise ValueError("`tape` is required when `loss` is a tensor.")
  tape = tape or tf.GradientTape()
  # The caller may still be inside the tape.
  with contextlib.nullcontext() if tape._recording else tape:
    if callable(loss):
      if not callable(var_list):
        tape.watch(list(map(models.variable, tf.nest.flatten(var_list))))
      loss = loss()
    if isinstance(optimizer, WithHooks):
      loss = optimizer._transform_loss(loss)
    if optimizer.loss_scale_factor is not None:
      loss *= optimizer.loss_scale_factor
  variables = tf.nest.flatten(var_list() if callable(var_list) else var_list)
  if isinstance(optimizer, WithHooks):
    return optimizer._get_gradients(tape, loss, variables, grad_loss)
  return list(zip(tape.gradient(loss, variables, grad_loss), variables))


def _is_on(clip: Any) -> bool:
  return clip is not None and (tf.is_tensor(clip) or clip > 0)


def _call_hook(hook: Any, *arguments: Any, apply_state: Any) -> Any:
  if "apply_state" in inspect.signature(hook).parameters:
    return hook(*arguments, apply_state=apply_state)
  return hook(*arguments)


class WithHooks(hyperparameters.WithHypers):
  """Calls each of Keras 2's hooks when Keras 2 would."""

  _step: _Step | None = None
  gradient_aggregator: Any

  # From a loss to its gradients.

  def minimize(
    self,
    loss: Any,
    var_list: Any,
    grad_loss: Any = None,
    name: str | None = None,
    tape: tf.GradientTape | None = None,
  ) -> Any:
    pairs = self._compute_gradients(
      loss, var_list=var_list, grad_loss=grad_loss, tape=tape
    )
    return self.apply_gradients(pairs, name=name)

  def _compute_gradients(
    self, loss: Any, var_list: Any, grad_loss: Any = None, tape: Any = None
  ) -> Pairs:
    return gradients_of(self, loss, var_list, grad_loss, tape)

  def _transform_loss(self, loss: Any) -> Any:
    return loss

  def _get_gradients(
    self, tape: Any, loss: Any, var_list: Any, grad_loss: Any = None
  ) -> Pairs:
    return list(zip(tape.gradient(loss, var_list, grad_loss), var_list))

  def scale_loss(self, loss: Any) -> Any:
    """Keras 3's `fit` calls this where Keras 2's calls `minimize`."""
    refuse_if_bypassed(self, WithHooks)
    return super().scale_loss(self._transform_loss(loss))

  # From the gradients to those that are applied.

  def apply_gradients(
    self,
    grads_and_vars: Iterable[Any],
    name: str | None = None,
    experimental_aggregate_gradients: bool = True,
  ) -> Any:
    self.__dict__["_is_aggregated"] = not experimental_aggregate_gradients
    try:
      return super().apply_gradients(grads_and_vars)
    finally:
      self.__dict__["_is_aggregated"] = False

  def _clip_gradients(self, grads: Any) -> Any:
    """Keras 2 clips after it aggregates, in `_transform_gradients`."""
    return grads

  def _transform_unaggregated_gradients(self, grads_and_vars: Pairs) -> Pairs:
    return grads_and_vars

  def _aggregate_gradients(self, grads_and_vars: Pairs) -> Pairs:
    return self.gradient_aggregator(grads_and_vars)

  def _transform_gradients(self, grads_and_vars: Pairs) -> Pairs:
    gradients, variables = map(list, zip(*grads_and_vars))
    if _is_on(self.clipvalue):
      gradients = [
        tf.clip_by_value(g, -self.clipvalue, self.clipvalue) for g in gradients
      ]
    if _is_on(self.clipnorm):
      gradients = [tf.clip_by_norm(g, self.clipnorm) for g in gradients]
    if _is_on(self.global_clipnorm):
      gradients, _ = tf.clip_by_global_norm(gradients, self.global_clipnorm)
    grads_and_vars = list(zip(gradients, variables))
    for transform in self.gradient_transformers:
      grads_and_vars = list(transform(grads_and_vars))
    return grads_and_vars

  # The update.

  def _backend_update_step(
    self, grads: Any, trainable_variables: Any, learning_rate: Any
  ) -> None:
    variables = list(map(models.variable, trainable_variables))
    step = self._plan_step(learning_rate, variables)
    pairs = list(zip(grads, variables))
    if not self.__dict__.get("_is_aggregated"):
      pairs = self._transform_unaggregated_gradients(pairs)
      pairs = self._aggregate_gradients(pairs)
    pairs = self._transform_gradients(pairs)

    def update(variable: tf.Variable, gradient: Any) -> None:
      with self._during(step):
        self.update_step(gradient, variable, learning_rate)

    def update_all(strategy: tf.distribute.Strategy, pairs: Pairs) -> None:
      for gradient, variable in pairs:
        strategy.extended.update(
          variable, update, args=(gradient,), group=False
        )

    tf.__internal__.distribute.interim.maybe_merge_call(
      update_all, tf.distribute.get_strategy(), pairs
    )

  def update_step(
    self, gradient: Any, variable: Any, learning_rate: Any
  ) -> None:
    """Updates one variable. A subclass may pass on a rate of its own."""
    var, step = models.variable(variable), self._step
    if step is None or learning_rate is not step.rate:
      step = self._plan_step(learning_rate, [var])
    with self._during(step):
      if isinstance(gradient, tf.IndexedSlices):
        self._resource_apply_sparse_duplicate_indices(
          gradient.values, var, gradient.indices, apply_state=step.apply_state
        )
      else:
        _call_hook(
          self._resource_apply_dense,
          gradient,
          var,
          apply_state=step.apply_state,
        )

  def _resource_apply_sparse_duplicate_indices(
    self, grad: Any, handle: Any, indices: Any, apply_state: Any = None
  ) -> Any:
    rows = with_unique_rows(tf.IndexedSlices(grad, indices))
    return _call_hook(
      self._resource_apply_sparse,
      rows.values,
      handle,
      rows.indices,
      apply_state=apply_state,
    )

  def _resource_scatter_add(self, x: tf.Variable, i: Any, v: Any) -> tf.Tensor:
    return tf.identity(x.scatter_add(tf.IndexedSlices(v, i)))

  def _resource_scatter_update(
    self, x: tf.Variable, i: Any, v: Any
  ) -> tf.Tensor:
    return tf.identity(x.scatter_update(tf.IndexedSlices(v, i)))

  # What the updates of one step share.

  @contextlib.contextmanager
  def _during(self, step: _Step) -> Iterator[None]:
    outer, self.__dict__["_step"] = self._step, step
    try:
      yield
    finally:
      self.__dict__["_step"] = outer

  def _plan_step(self, rate: Any, variables: Sequence[tf.Variable]) -> _Step:
    with self._during(_Step(rate, {})):
      return _Step(rate, self._prepare(variables))

  def _scheduled_rate(self, step: tf.Tensor) -> tf.Tensor:
    # Keras 3 has called the schedule before a step reaches us.
    rate = self.learning_rate if self._step is None else self._step.rate
    return tf.cast(rate, step.dtype)

  def _prepare(self, var_list: Sequence[tf.Variable]) -> dict[Any, Any]:
    apply_state: dict[Any, Any] = {
      (device, var.dtype.base_dtype): {}
      for var in var_list
      for device in getattr(var, "_devices", [var.device])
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
