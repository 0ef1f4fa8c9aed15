"""Gives Keras 3's own optimizers the arguments and methods of Keras 2's."""

from __future__ import annotations

from typing import Any, Iterable, Sequence

import keras
import tensorflow as tf

from ipu_tensorflow_addons import _typing
from ipu_tensorflow_addons.compat import KERAS_3, patching
from ipu_tensorflow_addons.compat.checkpoints import optimizer_restoration
from ipu_tensorflow_addons.compat.optimizers import interface

_STRATEGY = "_distribution_strategy"


@patching.changes("keras.optimizers.Optimizer", when=KERAS_3)
def add_keras_2_methods() -> None:
  """Keras 2's optimizers have `minimize`, `lr`, `_set_hyper` and the like."""
  for name, member in vars(interface.Keras2Methods).items():
    if not name.startswith("__"):
      setattr(keras.optimizers.Optimizer, name, member)


@patching.changes(
  adding=("keras.optimizers.Optimizer._distribution_strategy",), when=KERAS_3
)
def follow_the_current_strategy() -> None:
  """An optimizer that is made outside any strategy may be used inside one."""

  def get(optimizer: keras.Optimizer) -> tf.distribute.Strategy:
    return vars(optimizer).get(_STRATEGY) or tf.distribute.get_strategy()

  def keep(optimizer: keras.Optimizer, value: tf.distribute.Strategy) -> None:
    vars(optimizer)[_STRATEGY] = value if tf.distribute.has_strategy() else None

  setattr(keras.optimizers.Optimizer, _STRATEGY, property(get, keep))


@patching.wraps("keras.optimizers.Optimizer.__init__", when=KERAS_3)
def accept_optimizer_arguments(
  init: patching.Function, optimizer: keras.Optimizer, *args: Any, **kwargs: Any
) -> None:
  """Keras 2 takes `lr`, `decay`, integer rates and functions of gradients."""
  aggregator = kwargs.pop("gradient_aggregator", None)
  transformers = kwargs.pop("gradient_transformers", None)
  decay = kwargs.pop("decay", None)
  if "lr" in kwargs:
    kwargs["learning_rate"] = kwargs.pop("lr")
  if isinstance(kwargs.get("learning_rate"), int):
    kwargs["learning_rate"] = float(kwargs["learning_rate"])
  init(optimizer, *args, **kwargs)
  optimizer.gradient_aggregator = aggregator
  optimizer.gradient_transformers = list(transformers or ())
  optimizer._initial_decay = decay or 0.0


@patching.wraps("keras.optimizers.Optimizer.get_config", when=KERAS_3)
def keep_decay_in_config(
  get_config: patching.Function, optimizer: keras.Optimizer
) -> _typing.Config:
  """An optimizer that is saved and loaded must keep its `decay`."""
  config = get_config(optimizer)
  if optimizer._initial_decay:
    config["decay"] = optimizer._initial_decay
  return config


@patching.wraps("keras.optimizers.Optimizer._backend_update_step", when=KERAS_3)
def transform_gradients_and_decay(
  update: patching.Function,
  optimizer: keras.Optimizer,
  grads: Sequence[interface.Gradient],
  variables: Sequence[_typing.Variable],
  rate: _typing.TensorLike,
) -> None:
  """Keras 2 applies `gradient_transformers` and `decay` in each step.

  It also sums the slices of a sparse gradient that are for the same row.
  """
  transformed = interface.run_gradient_transformers(
    optimizer, list(zip(grads, variables))
  )
  grads = [interface.with_unique_rows(grad) for grad, _ in transformed]
  variables = [variable for _, variable in transformed]
  if optimizer._initial_decay:
    rate = optimizer._decayed_lr(tf.float32)
  update(optimizer, grads, variables, rate)


@patching.wraps(
  "keras.optimizers.Adadelta.update_step",
  "keras.optimizers.Adamax.update_step",
  "keras.optimizers.Ftrl.update_step",
  "keras.optimizers.RMSprop.update_step",
  "keras.optimizers.SGD.update_step",
  when=KERAS_3,
)
def update_only_the_rows_used(
  update: patching.Function,
  optimizer: keras.Optimizer,
  gradient: interface.Gradient,
  variable: _typing.Variable,
  learning_rate: _typing.TensorLike,
) -> None:
  """These of Keras 2's leave alone the rows that a sparse gradient lacks."""
  # With no momentum, the two versions of SGD and of RMSprop treat rows alike.
  is_alike = not getattr(optimizer, "momentum", True)
  if is_alike or not isinstance(gradient, tf.IndexedSlices):
    update(optimizer, gradient, variable, learning_rate)
    return
  state = [variable, *_slots_of(optimizer, variable)]
  before = [tf.identity(part) for part in state]
  update(optimizer, gradient, variable, learning_rate)
  rows = gradient.indices
  for part, old in zip(state, before):
    new = tf.gather(tf.convert_to_tensor(part), rows)
    part.assign(tf.tensor_scatter_nd_update(old, rows[:, None], new))


def _slots_of(
  optimizer: keras.Optimizer, variable: _typing.Variable
) -> list[_typing.Variable]:
  """Returns the state that one of Keras's optimizers has for a variable."""
  index = optimizer._get_variable_index(variable)
  lists = [
    getattr(optimizer, name, None)
    for cls in type(optimizer).__mro__
    for name in optimizer_restoration.SLOT_LISTS.get(cls.__name__, {}).values()
  ]
  return [slots[index] for slots in lists if slots]


@patching.wraps("keras.optimizers.Optimizer.apply_gradients", when=KERAS_3)
def accept_apply_gradients_arguments(
  apply_gradients: patching.Function,
  optimizer: keras.Optimizer,
  grads_and_vars: Iterable[tuple[interface.Gradient, _typing.Variable]],
  name: str | None = None,
  experimental_aggregate_gradients: bool = True,
) -> Any:
  """Keras 2 also takes a `name` and `experimental_aggregate_gradients`."""
  updater = getattr(optimizer, "inner_optimizer", optimizer)
  with interface.aggregating(updater, experimental_aggregate_gradients):
    return apply_gradients(optimizer, grads_and_vars)


@patching.wraps(
  "keras.optimizers.Optimizer.apply",
  "keras.optimizers.LossScaleOptimizer.apply",
  when=KERAS_3,
)
def aggregate_before_clipping(
  apply: patching.Function,
  optimizer: keras.Optimizer,
  grads: Sequence[interface.Gradient],
  trainable_variables: Sequence[_typing.Variable] | None = None,
) -> None:
  """Keras 2 combines the replicas' gradients first, and Keras 3 last."""
  updater = getattr(optimizer, "inner_optimizer", optimizer)
  has_own_order = hasattr(optimizer, "_aggregate_gradients")
  is_needed = tf.distribute.has_strategy() or updater.gradient_aggregator
  if has_own_order or updater._skips_aggregation or not is_needed:
    return apply(optimizer, grads, trainable_variables)
  weights = list(trainable_variables or optimizer._trainable_variables)
  pairs = [(g, v) for g, v in zip(grads, weights) if g is not None]
  combined = iter(interface.aggregate(updater, pairs))
  grads = [None if g is None else next(combined)[0] for g in grads]
  with interface.aggregating(updater, enabled=False):
    return apply(optimizer, grads, weights)


@patching.wraps(
  "keras.optimizers.Optimizer._all_reduce_sum_gradients", when=KERAS_3
)
def skip_aggregation_if_asked(
  all_reduce: patching.Function,
  optimizer: keras.Optimizer,
  grads_and_vars: interface.GradientsAndVariables,
) -> interface.GradientsAndVariables:
  """`experimental_aggregate_gradients=False` skips the sum over replicas."""
  if optimizer._skips_aggregation:
    return list(grads_and_vars)
  return all_reduce(optimizer, grads_and_vars)


@patching.wraps(
  "keras.optimizers.Optimizer.scale_loss",
  "keras.optimizers.LossScaleOptimizer.scale_loss",
  when=KERAS_3,
)
def refuse_overrides_of_minimize(
  scale_loss: patching.Function, optimizer: keras.Optimizer, loss: tf.Tensor
) -> tf.Tensor:
  """Keras 3's `fit` calls this, and never a subclass's own `minimize`."""
  if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
    base = keras.optimizers.LossScaleOptimizer
  else:
    base = keras.optimizers.Optimizer
  interface.refuse_uncalled_overrides(optimizer, base)
  return scale_loss(optimizer, loss)
