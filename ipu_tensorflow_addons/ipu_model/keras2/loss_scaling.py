"""Gives Keras 3's `LossScaleOptimizer` the interface of Keras 2's."""

from __future__ import annotations

from typing import Any, Iterable, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.optimizers import interface

_Scaler = keras.optimizers.LossScaleOptimizer

# The `dynamic_growth_steps` that stands for a fixed scale, in a config too.
_NEVER = 2**62


def _current_scale(optimizer: _typing.Optimizer) -> tf.Tensor:
  if optimizer.built:
    return tf.convert_to_tensor(optimizer.dynamic_scale)
  return tf.convert_to_tensor(float(optimizer.initial_scale))


def _multiply(value: interface.Gradient, factor: tf.Tensor) -> tf.Tensor | None:
  if value is None:
    return None
  return tf.convert_to_tensor(value) * tf.cast(factor, value.dtype)


@patching.wraps("keras.optimizers.LossScaleOptimizer.__init__", when=KERAS_3)
def accept_fixed_scale(
  init: patching.Function,
  optimizer: _typing.Optimizer,
  inner_optimizer: keras.Optimizer,
  *args: Any,
  **kwargs: Any,
) -> None:
  """Keras 2 takes `dynamic=False`, for a scale that never changes."""
  # Keras 2's arguments start with `dynamic`, and Keras 3's with the scale.
  if args and isinstance(args[0], bool):
    names = ("dynamic", "initial_scale", "dynamic_growth_steps")
    args, kwargs = (), {**dict(zip(names, args)), **kwargs}
  kwargs = {key: value for key, value in kwargs.items() if value is not None}
  dynamic = kwargs.pop("dynamic", kwargs.get("dynamic_growth_steps") != _NEVER)
  if not dynamic:
    kwargs["dynamic_growth_steps"] = _NEVER
  init(optimizer, inner_optimizer, *args, **kwargs)
  if not dynamic:  # An overflow would shrink the scale.
    optimizer.check_finite = lambda grads: tf.constant(True)


@patching.changes(
  adding=("keras.optimizers.LossScaleOptimizer.loss_scale",), when=KERAS_3
)
def add_loss_scale() -> None:
  """Keras 2 gives the current scale under this name."""
  keras.optimizers.LossScaleOptimizer.loss_scale = property(_current_scale)


@patching.adds(
  "keras.optimizers.LossScaleOptimizer.get_scaled_loss", when=KERAS_3
)
def get_scaled_loss(optimizer: _typing.Optimizer, loss: tf.Tensor) -> tf.Tensor:
  """A Keras 2 program's own training loop scales the loss with this."""
  return _multiply(loss, _current_scale(optimizer))


@patching.adds(
  "keras.optimizers.LossScaleOptimizer.get_unscaled_gradients", when=KERAS_3
)
def get_unscaled_gradients(
  optimizer: _typing.Optimizer, grads: Sequence[interface.Gradient]
) -> list[interface.Gradient]:
  """A Keras 2 program's own training loop unscales the gradients with this."""
  optimizer.__dict__["_gradients_are_unscaled"] = True
  return [_multiply(grad, 1 / _current_scale(optimizer)) for grad in grads]


@patching.adds(
  "keras.optimizers.LossScaleOptimizer.apply_gradients", when=KERAS_3
)
def apply_unscaled_gradients(
  optimizer: _typing.Optimizer,
  grads_and_vars: Iterable[tuple[interface.Gradient, _typing.Variable]],
  *args: Any,
  **kwargs: Any,
) -> Any:
  """Keras 3 would unscale the results of `get_unscaled_gradients` again."""
  if optimizer.__dict__.pop("_gradients_are_unscaled", False):
    scale = _current_scale(optimizer)
    grads_and_vars = [(_multiply(g, scale), v) for g, v in grads_and_vars]
  return keras.optimizers.Optimizer.apply_gradients(
    optimizer, grads_and_vars, *args, **kwargs
  )


@patching.adds("keras.optimizers.LossScaleOptimizer.minimize", when=KERAS_3)
def minimize_scaled_loss(
  optimizer: _typing.Optimizer,
  loss: interface.Loss,
  var_list: _typing.Nest,
  **kwargs: Any,
) -> Any:
  """Keras 2's `minimize` scales the loss itself."""
  dtype = getattr(loss, "dtype", tf.float32)
  kwargs["grad_loss"] = tf.cast(_current_scale(optimizer), dtype)
  return interface.Keras2Methods.minimize(optimizer, loss, var_list, **kwargs)
