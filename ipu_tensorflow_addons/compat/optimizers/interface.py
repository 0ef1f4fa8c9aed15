"""The methods of Keras 2's optimizer that suit any optimizer of Keras 3.

Our optimizers inherit `Keras2Methods`, and the built-in IPU model gives the
same methods to Keras's own optimizers.
"""

from __future__ import annotations

import contextlib
import inspect
from typing import (
  TYPE_CHECKING,
  Any,
  Callable,
  Dict,
  Iterator,
  List,
  Sequence,
  Tuple,
)

import numpy as np
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import models

# A tensor, a `tf.IndexedSlices`, or None for a variable that has no gradient.
Gradient = Any
GradientsAndVariables = List[Tuple[Gradient, _typing.Variable]]
GradientTransformer = Callable[[GradientsAndVariables], GradientsAndVariables]

# The coefficients of one step, for each device and dtype that has a variable.
ApplyState = Dict[Tuple[str, tf.DType], Dict[str, Any]]

# A tensor, or a function that takes no arguments and returns one.
Loss = Any

# Keras 2's `fit` gets its gradients through these, and Keras 3's does not.
_NOT_CALLED_BY_FIT = ("minimize", "_compute_gradients", "_get_gradients")


class CallableList(list):
  """A list that can be called, since `variables` is a method in Keras 2."""

  def __call__(self) -> list[_typing.Variable]:
    return list(self)


def call_hook(
  hook: Callable[..., Any], *arguments: Any, apply_state: ApplyState | None
) -> Any:
  """Calls a hook, with `apply_state` only if it has that parameter."""
  if "apply_state" in inspect.signature(hook).parameters:
    return hook(*arguments, apply_state=apply_state)
  return hook(*arguments)


def widened(dtype: tf.DType) -> tf.DType:
  """Returns the dtype that has the range for an optimizer's arithmetic."""
  return tf.float64 if dtype == tf.float64 else tf.float32


def decayed_learning_rate(
  optimizer: _typing.Optimizer, dtype: tf.DType
) -> tf.Tensor:
  """Returns this step's learning rate, after Keras 2's inverse-time `decay`."""
  # float16 holds neither small rates nor the steps past 65504.
  step = tf.cast(optimizer.iterations, widened(dtype))
  rate = optimizer._scheduled_rate(step)
  return tf.cast(rate / (1 + optimizer._initial_decay * step), dtype)


def run_gradient_transformers(
  optimizer: _typing.Optimizer, grads_and_vars: GradientsAndVariables
) -> GradientsAndVariables:
  """Passes gradients through each of the `gradient_transformers` in turn."""
  for transform in optimizer.gradient_transformers:
    grads_and_vars = list(transform(grads_and_vars))
  return grads_and_vars


def gradients_of(loss: tf.Tensor, params: _typing.Nest) -> list[Gradient]:
  """In a graph, returns the gradient of each weight, which must have one."""
  weights = tf.nest.flatten(params)
  variables = [models.variable(weight) for weight in weights]
  gradients = tf.gradients(loss, variables)
  for gradient, weight in zip(gradients, weights):
    if gradient is None:
      raise ValueError(
        f"Variable {getattr(weight, 'path', weight.name)} has `None` for "
        "gradient. Make the loss depend on it, or make it not trainable."
      )
  return gradients


def aggregate(
  optimizer: _typing.Optimizer, grads_and_vars: GradientsAndVariables
) -> GradientsAndVariables:
  """Combines the replicas' gradients as an optimizer has chosen to."""
  if hasattr(optimizer, "_aggregate_gradients"):
    pairs = optimizer._transform_unaggregated_gradients(grads_and_vars)
    return list(optimizer._aggregate_gradients(pairs))
  combine = optimizer.gradient_aggregator or optimizer._all_reduce_sum_gradients
  return list(combine(grads_and_vars))


def with_unique_rows(gradient: Gradient) -> Gradient:
  """Sums the slices of a sparse gradient that are for the same row."""
  if not isinstance(gradient, tf.IndexedSlices):
    return gradient
  rows, places = tf.unique(gradient.indices)
  values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
  return tf.IndexedSlices(values, rows, gradient.dense_shape)


@contextlib.contextmanager
def aggregating(optimizer: _typing.Optimizer, enabled: bool) -> Iterator[None]:
  """Heeds the `experimental_aggregate_gradients` of `apply_gradients`.

  If `enabled` is false, the optimizer's `_skips_aggregation` is true meanwhile.
  """
  if enabled:
    yield
    return
  # Keras 3's optimizers would try to track an ordinary attribute.
  optimizer.__dict__["_skips_aggregation"] = True
  try:
    yield
  finally:
    optimizer.__dict__["_skips_aggregation"] = False


def refuse_uncalled_overrides(optimizer: _typing.Optimizer, base: type) -> None:
  """Raises if a subclass of `base` has its own way of getting gradients.

  Keras 3's `fit` would ignore it, and so train differently in silence.
  """
  for name in _NOT_CALLED_BY_FIT:
    if getattr(type(optimizer), name) is not getattr(base, name):
      raise NotImplementedError(
        f"{type(optimizer).__name__} overrides `{name}`, which Keras 3's `fit` "
        "never calls. Override `apply_gradients`, call `minimize` from the "
        "model's own `train_step`, or use Keras 2."
      )


class Keras2Methods:
  """A mixin with Keras 2's methods, in terms of those of Keras 3.

  No method may use `super()`, since they are also copied to other classes.
  """

  if TYPE_CHECKING:  # Keras 3's optimizer has these.
    apply_gradients: Any
    learning_rate: Any
    scale_loss: Any
    loss_scale_factor: float | None
    variables: Any

  gradient_aggregator: GradientTransformer | None = None
  gradient_transformers: Sequence[GradientTransformer] = ()
  _initial_decay = 0.0
  _skips_aggregation = False

  # From a loss to its gradients.

  def minimize(
    self,
    loss: Loss,
    var_list: _typing.Nest,
    grad_loss: tf.Tensor | None = None,
    name: str | None = None,
    tape: tf.GradientTape | None = None,
  ) -> Any:
    """Takes one step to reduce a loss.

    Args:
      loss: A function of no arguments that returns the loss, or the loss.
      var_list: The variables to update, or a function that returns them.
      grad_loss: The gradient with respect to the loss, if it is not 1.
      name: Passed on to `apply_gradients`.
      tape: The tape that recorded the loss. It is required for a tensor.
    """
    grads_and_vars = self._compute_gradients(
      loss, var_list=var_list, grad_loss=grad_loss, tape=tape
    )
    return self.apply_gradients(grads_and_vars, name=name)

  def get_gradients(
    self, loss: tf.Tensor, params: _typing.Nest
  ) -> list[Gradient]:
    """In a graph, returns the gradients, scaled as `apply` expects them."""
    return gradients_of(self.scale_loss(loss), params)

  def _compute_gradients(
    self,
    loss: Loss,
    var_list: _typing.Nest,
    grad_loss: tf.Tensor | None = None,
    tape: tf.GradientTape | None = None,
  ) -> GradientsAndVariables:
    """Returns the gradients for `minimize`, scaled as `apply` expects them."""
    if not callable(loss) and tape is None:
      raise ValueError("`tape` is required when `loss` is a tensor.")
    tape = tape or tf.GradientTape()
    # The caller may still be inside the tape.
    with contextlib.nullcontext() if tape._recording else tape:
      if callable(loss):
        if not callable(var_list):
          tape.watch([models.variable(v) for v in tf.nest.flatten(var_list)])
        loss = loss()
      loss = self._transform_loss(loss)
      if self.loss_scale_factor is not None:
        loss *= self.loss_scale_factor
    variables = tf.nest.flatten(var_list() if callable(var_list) else var_list)
    return self._get_gradients(tape, loss, variables, grad_loss)

  def _transform_loss(self, loss: tf.Tensor) -> tf.Tensor:
    return loss

  def _get_gradients(
    self,
    tape: tf.GradientTape,
    loss: tf.Tensor,
    var_list: Sequence[_typing.Variable],
    grad_loss: tf.Tensor | None = None,
  ) -> GradientsAndVariables:
    return list(zip(tape.gradient(loss, var_list, grad_loss), var_list))

  # Hyperparameters, which are plain attributes in Keras 3.

  def _set_hyper(self, name: str, value: Any) -> None:
    setattr(self, name, value)

  def _get_hyper(self, name: str, dtype: tf.DType | None = None) -> Any:
    value = getattr(self, name)
    return tf.cast(value, dtype) if dtype else value

  @property
  def lr(self) -> _typing.LearningRate:
    """Keras 2's short name for the learning rate."""
    try:
      return self._get_hyper("learning_rate")
    except KeyError:
      raise AttributeError(
        f"{type(self).__name__!r} has no learning rate."
      ) from None

  @lr.setter
  def lr(self, value: _typing.LearningRate) -> None:
    self.learning_rate = value

  def _scheduled_rate(self, step: tf.Tensor) -> tf.Tensor:
    """Returns the learning rate of the step under way, in `step`'s dtype."""
    return tf.cast(self.learning_rate, step.dtype)

  def _decayed_lr(self, var_dtype: tf.DType) -> tf.Tensor:
    return decayed_learning_rate(self, var_dtype)

  # State.

  def get_weights(self) -> list[np.ndarray]:
    """Returns the values of the optimizer's variables."""
    return [variable.numpy() for variable in self.variables]
